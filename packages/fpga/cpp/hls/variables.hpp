// The memory of a user's design that the simulator knows by name, and the checks on its loads and stores.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "anytile/checks.hpp"
#include "anytile_hls/runtime.hpp"

namespace anytile::hls {

class Variables {
 public:
  enum Kind {
    argument,    // an array of the host's, with nothing of the design's near it
    testbenchs,  // what a parameter points at, up to the next one: its true length is not known
    uninitialised
  };

  void add(Kind kind, const char* name, const void* start, std::size_t bytes);
  void remove(const void* start);
  // Says that nothing lies within `Fence::margin_bytes` of an array.
  void add_fence(const char* name, const void* start, std::size_t bytes);
  void remove_fence(const void* start);
  // Forgets the testbench's, once what the design stored in them is in the launch's digest.
  void end_call();
  void access(const void* address, std::size_t bytes, bool is_store, sim::Site site);

 private:
  struct Variable {
    Kind kind;
    const char* name;
    std::size_t bytes;
    sim::Shadow* shadow;
    std::size_t stored = 0;  // the end of the furthest store
    bool is_noted = false;   // as read while unwritten
  };

  struct Fenced {
    const char* name;
    std::size_t bytes;
  };

  void check_fences(const std::byte* first, std::size_t bytes, bool is_store, sim::Site site) const;

  std::map<const std::byte*, Variable> live_;
  std::map<const std::byte*, Fenced> fenced_;
  // The engine frees no shadow, and a function may be called a million times.
  std::map<std::tuple<const void*, const char*, std::size_t>, sim::Shadow*> shadows_;
};

}  // namespace anytile::hls
