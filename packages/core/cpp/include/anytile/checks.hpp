// What a simulator's checks on memory are made of: the order of events, and a shadow of each memory.
//
// Order is happens-before, kept in vector clocks. Two accesses race if neither is known to follow the other,
// so a race is found whichever of them the host ran first. Channels and semaphores pass order on by
// themselves. A vendor's own locks, barriers and streams do it with stamps.
//
// Nothing is tracked, and nothing costs, until the first shadow is added to the engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "anytile/sim.hpp"

#pragma GCC visibility push(default)
namespace anytile::sim {

// Whether the device was opened with check="all".
extern bool checks_all;
// Whether this engine has a shadow. Until it has, strands and stamps do nothing. A vendor may clear it
// during a run, and must then leave its shadows alone.
extern bool tracks_order;

// The events that are known to have happened at some point: the latest of each strand, by rising strand.
class Stamp {
 public:
  void merge(const Stamp& other);
  bool covers(std::uint32_t strand, std::uint32_t tick) const;

 private:
  friend class Strand;
  struct Event {
    std::uint32_t strand, tick;
  };

  std::vector<Event> latest_;
};

// Events that happen one after another. Each actor has a strand. Add one for whatever else works beside the
// actors: a DMA channel that has no actor, a packer, the transfers that a core has in flight.
class Strand {
 public:
  const char* name() const { return name_; }

  // Makes `stamp` stand for all that this strand has done or knows of. What it does next is not included.
  void release(Stamp& stamp);
  // As `release`, but the stamp also keeps what it stood for.
  void release_into(Stamp& stamp);
  // What this strand does next follows all that `stamp` stands for.
  void acquire(const Stamp& stamp);
  // What this strand does next follows all that `other` has done.
  void follow(Strand& other);

 private:
  friend class EngineState;
  friend struct ShadowState;

  void advance();

  const char* name_ = "";
  std::uint32_t number_ = 0, tick_ = 0;
  Stamp known_;
};

// Marks data that came from memory which nothing had written, and says where. Zero is good data.
using Taint = std::uint32_t;

// For a register, such as Dst, that `reader` uses before anything has written it.
Taint unwritten(const char* what, const Strand& reader, Site site);
// Such as "cb3 at (0, 0), which nothing had written when writer at (0, 0) read it at writer.cpp:9".
const char* explain(Taint taint);

// Knows, for each byte of one memory, its last write, the reads since, and whether it holds good data.
// Offsets count from the start of that memory, and the caller has checked them. An access that races with an
// earlier one is a fault that names both.
class Shadow {
 public:
  // Returns the taint of the first byte that has one.
  Taint read(Strand& by, std::size_t offset, std::size_t bytes, Site site);
  void write(Strand& by, std::size_t offset, std::size_t bytes, Site site, Taint taint = 0);
  // A read of `from` by `reader` and a write of this by `writer`, in which each byte keeps its own taint.
  void copy(Strand& writer, std::size_t offset, Shadow& from, Strand& reader, std::size_t from_offset,
            std::size_t bytes, Site site);

  // These two are no accesses. The bytes become unwritten, as a slot's do when it is handed out again; or
  // they become good data, as when the host has filled them.
  void forget(std::size_t offset, std::size_t bytes);
  void bless(std::size_t offset, std::size_t bytes);
  // How many bytes from `offset` on are good data, up to `bytes`.
  std::size_t good_bytes(std::size_t offset, std::size_t bytes) const;
  // And how many are not.
  std::size_t tainted_bytes(std::size_t offset, std::size_t bytes) const;

  // For memory where working programs race.
  bool races_are_warnings = false;
};

// The place of a call in compiled code, as a site. Only `fault`, `spell` and the classes above take one.
inline Site code_site(const void* return_address) {
  return {static_cast<const char*>(return_address), Site::in_code};
}
// Text for a message, which reaches the user as FILE:LINE.
const char* spell(Site site);

// Code that was compiled with `watch_memory=True` calls this before each load and store that it makes through
// a pointer, and before memcpy, memmove and memset. Each new engine starts with none.
extern void (*on_access)(const void* address, std::size_t bytes, bool is_store, const void* return_address);

}  // namespace anytile::sim
#pragma GCC visibility pop
