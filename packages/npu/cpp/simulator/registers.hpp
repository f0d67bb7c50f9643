// The tiles' registers, as far as a sequence writes them: memory, locks, descriptors and queues.
#pragma once

#include <span>

#include "fabric.hpp"

namespace anytile::npu {

// Where the words of a descriptor keep one field. The names are those of aiex.npu.writebd.
struct BitField {
  const char* name;
  int word, shift, bits;
};

// One kind of tile. Addresses are offsets within the tile.
struct RegisterMap {
  std::uint32_t memory_bytes, descriptors, descriptor_count, locks, lock_count, channels, channel_count;
  std::span<const BitField> fields;

  static const RegisterMap& of_row(int row);
};

// One of a tile's descriptors. It keeps what it holds after it is freed, until it is written again.
struct Slot {
  std::shared_ptr<Descriptor> descriptor;  // none if `words` have changed since they were last read
  int next = -1;
  std::array<std::uint32_t, 8> words{};
  const Object* argument = nullptr;  // on a shim, the array whose address was patched in
  std::int64_t argument_offset = 0;

  bool is_loaded = false;  // with the design, so that no task may have it
  std::int64_t task = 0;
  bool taken = false;

  void hold(std::shared_ptr<Descriptor> written, int following);
};

class Registers {
 public:
  Registers(Fabric& fabric, const Agent& writer) : fabric_(fabric), writer_(writer) {}

  std::vector<Slot>& slots(sim::Place place);
  // Those of `dma`'s tile that it can run: a memory tile's odd channels have the upper half.
  std::span<Slot> slots_for(const Dma& dma);
  Dma& channel(sim::Place place, bool sends, int number, sim::Site site);

  // `address` has the tile's column and row in its upper bits.
  void write(std::uint32_t address, std::uint32_t value, std::uint32_t mask, sim::Site site);
  void patch(std::uint32_t address, const Object& argument, std::int64_t offset, sim::Site site);
  // The host's arrays, and the compiler's record of which descriptors are taken, last for one launch.
  void begin_launch();

 private:
  Dma* find_channel(sim::Place place, bool sends, int number);
  void push(sim::Place place, std::uint32_t queue, std::uint32_t command, sim::Site site);
  void decode(sim::Place place, int number, sim::Site site);
  Lock& lock(sim::Place place, int number, sim::Site site);
  const Object& buffer(sim::Place place, std::int64_t address, sim::Site site);

  // All of the memory of a tile on which the design has put nothing.
  struct BareMemory {
    Object object;
    std::vector<std::byte> bytes;
  };

  Fabric& fabric_;
  const Agent& writer_;
  std::map<std::pair<int, int>, BareMemory> bare_memories_;
  std::map<std::pair<int, int>, std::vector<Slot>> slots_;
};

}  // namespace anytile::npu
