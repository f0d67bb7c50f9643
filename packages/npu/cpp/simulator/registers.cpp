// The addresses and fields are those that mlir-aie's AIETargetModel and AIEDmaToNpu use for AIE2 and AIE2p.
#include "registers.hpp"

#include <cinttypes>
#include <string_view>

#include "tracking.hpp"

namespace anytile::npu {
namespace {

using std::int64_t, std::uint32_t;

constexpr int64_t word = 4;
constexpr uint32_t descriptor_bytes = 0x20, lock_bytes = 0x10, channel_bytes = 8, largest_lock_value = 63;
// In a channel's control register. Bit 0 is reserved, and bits 8 to 15 only label its tokens.
constexpr uint32_t channel_reset = 1 << 1, channel_idle_bits = 0xff01;

// clang-format off
constexpr BitField shim_fields[] = {
    {"buffer_length", 0, 0, 32}, {"buffer_offset", 1, 0, 32},
    {"enable_packet", 2, 30, 1}, {"packet_id", 2, 19, 5}, {"packet_type", 2, 16, 3},
    {"d0_size", 3, 20, 10}, {"d0_stride", 3, 0, 20}, {"d1_size", 4, 20, 10}, {"d1_stride", 4, 0, 20},
    {"d2_stride", 5, 0, 20},
    {"iteration_current", 6, 26, 6}, {"iteration_size", 6, 20, 6}, {"iteration_stride", 6, 0, 20},
    {"next_bd", 7, 27, 4}, {"use_next_bd", 7, 26, 1}, {"valid_bd", 7, 25, 1},
    {"lock_rel_val", 7, 18, 7}, {"lock_rel_id", 7, 13, 4},
    {"lock_acq_enable", 7, 12, 1}, {"lock_acq_val", 7, 5, 7}, {"lock_acq_id", 7, 0, 4}};
constexpr BitField memory_tile_fields[] = {
    {"enable_packet", 0, 31, 1}, {"packet_type", 0, 28, 3}, {"packet_id", 0, 23, 5}, {"buffer_length", 0, 0, 17},
    {"d0_zero_before", 1, 26, 6}, {"next_bd", 1, 20, 6}, {"use_next_bd", 1, 19, 1}, {"buffer_offset", 1, 0, 19},
    {"d0_size", 2, 17, 10}, {"d0_stride", 2, 0, 17},
    {"d1_zero_before", 3, 27, 5}, {"d1_size", 3, 17, 10}, {"d1_stride", 3, 0, 17},
    {"d2_zero_before", 4, 27, 4}, {"d2_stride", 4, 0, 17},
    {"d2_zero_after", 5, 28, 4}, {"d1_zero_after", 5, 23, 5}, {"d0_zero_after", 5, 17, 6},
    {"iteration_current", 6, 23, 6}, {"iteration_size", 6, 17, 6}, {"iteration_stride", 6, 0, 17},
    {"valid_bd", 7, 31, 1}, {"lock_rel_val", 7, 24, 7}, {"lock_rel_id", 7, 16, 8},
    {"lock_acq_enable", 7, 15, 1}, {"lock_acq_val", 7, 8, 7}, {"lock_acq_id", 7, 0, 8}};
constexpr BitField core_fields[] = {
    {"buffer_offset", 0, 14, 14}, {"buffer_length", 0, 0, 14},
    {"enable_packet", 1, 30, 1}, {"packet_id", 1, 19, 5}, {"packet_type", 1, 16, 3},
    {"d1_stride", 2, 13, 13}, {"d0_stride", 2, 0, 13},
    {"d1_size", 3, 21, 8}, {"d0_size", 3, 13, 8}, {"d2_stride", 3, 0, 13},
    {"iteration_current", 4, 19, 6}, {"iteration_size", 4, 13, 6}, {"iteration_stride", 4, 0, 13},
    {"next_bd", 5, 27, 4}, {"use_next_bd", 5, 26, 1}, {"valid_bd", 5, 25, 1},
    {"lock_rel_val", 5, 18, 7}, {"lock_rel_id", 5, 13, 4},
    {"lock_acq_enable", 5, 12, 1}, {"lock_acq_val", 5, 5, 7}, {"lock_acq_id", 5, 0, 4}};
// clang-format on

constexpr RegisterMap maps[] = {
    {0, 0x1d000, 16, 0x14000, 16, 0x1d200, 2, shim_fields},
    {0x80000, 0xa0000, 48, 0xc0000, 64, 0xa0600, 6, memory_tile_fields},
    {0x10000, 0x1d000, 16, 0x1f000, 16, 0x1de00, 2, core_fields},
};

sim::Place place_of(uint32_t address) { return {int(address >> 25), int(address >> 20 & 31)}; }

// The timers, events and trace units, which change nothing that a program computes.
bool only_observes(int row, uint32_t offset) {
  const uint32_t page = offset & ~0xfffu;
  return row == 1 ? page == 0x94000 : page == 0x34000 || (row > 1 && page == 0x14000);
}

}  // namespace

const RegisterMap& RegisterMap::of_row(int row) { return maps[std::min(row, 2)]; }

void Slot::hold(std::shared_ptr<Descriptor> written, int following) {
  if (descriptor && sim::current) descriptor->overwritten = sim::current->now;
  descriptor = std::move(written);
  next = following;
}

std::vector<Slot>& Registers::slots(sim::Place place) {
  return slots_.try_emplace({place.col, place.row}, RegisterMap::of_row(place.row).descriptor_count)
      .first->second;
}

std::span<Slot> Registers::slots_for(const Dma& dma) {
  const std::span all = slots(dma.place);
  return dma.place.row == 1 ? all.subspan(dma.channel % 2 * all.size() / 2, all.size() / 2) : all;
}

void Registers::begin_launch() {
  for (auto& [place, slots] : slots_) {
    for (Slot& slot : slots) {
      slot.taken = false;
      slot.task = 0;
      slot.argument = nullptr;
      if (place.second == 0) slot.descriptor.reset();
    }
  }
}

Dma* Registers::find_channel(sim::Place place, bool sends, int number) {
  const auto found = std::ranges::find_if(fabric_.dmas, [&](const Dma& dma) {
    return dma.place.col == place.col && dma.place.row == place.row && dma.sends == sends &&
           dma.channel == number;
  });
  return found == fabric_.dmas.end() ? nullptr : &*found;
}

Dma& Registers::channel(sim::Place place, bool sends, int number, sim::Site site) {
  if (Dma* dma = find_channel(place, sends, number)) return *dma;
  sim::fault(site, "uses %s %d of %s, and no FIFO or flow has that channel", sends ? "MM2S" : "S2MM", number,
             spell(place).c_str());
}

Lock& Registers::lock(sim::Place place, int number, sim::Site site) {
  Lock*& found = fabric_.numbered_locks[{place.col, place.row, number}];
  if (found) return *found;
  if (fabric_.tiles_with_fifos.contains({place.col, place.row})) {
    sim::fault(site, "uses lock %d of %s, which may be a FIFO's; declare it with aie.lock", number,
               spell(place).c_str());
  }
  const std::string name = "lock " + std::to_string(number) + " of " + spell(place);
  return *(found = &fabric_.locks.emplace_back(name, 0, largest_lock_value, Lock::Ledger{}));
}

const Object& Registers::buffer(sim::Place place, int64_t address, sim::Site site) {
  bool has_buffers = false;
  for (const Object& each : fabric_.objects) {
    if (each.place.col != place.col || each.place.row != place.row) continue;
    if (each.address >= 0 && address >= each.address && address < each.address + each.size) return each;
    has_buffers = true;
  }
  // An npu1's designs begin in its second column, and the first has a memory tile.
  const bool exists = place.col < fabric_.columns && place.col >= (fabric_.has_spare_column ? -1 : 0);
  if (has_buffers || !exists || fabric_.tiles_with_code.contains({place.col, place.row})) {
    sim::fault(site, "uses the address %#" PRIx64 " of %s, where there is no buffer; give one that address=",
               address, spell(place).c_str());
  }
  const auto [found, is_new] = bare_memories_.try_emplace({place.col, place.row});
  BareMemory& memory = found->second;
  if (is_new) {
    memory.bytes.resize(RegisterMap::of_row(place.row).memory_bytes, std::byte{0xff});
    memory.object = {"the memory of " + spell(place), memory.bytes.data(), std::ssize(memory.bytes)};
    memory.object.address = 0;
  }
  if (place.col < 0) {
    sim::warn(
        "a descriptor uses the memory tile west of the design, which another program may own; a memory "
        "tile's own memory begins at 0x80000");
  }
  return memory.object;
}

void Registers::write(uint32_t address, uint32_t value, uint32_t mask, sim::Site site) {
  const sim::Place place = place_of(address);
  const RegisterMap& map = RegisterMap::of_row(place.row);
  const uint32_t offset = address & 0xfffff;
  const auto merged = [&](uint32_t old) { return (old & ~mask) | (value & mask); };
  if (offset % word) sim::fault(site, "writes to the address %#x, which is not that of a word", address);

  if (offset < map.memory_bytes) {
    const Object& object = buffer(place, offset, site);
    if (object.shadow && allowance.lasts()) {
      writer_.strand->acquire(fabric_.start_up);
      object.shadow->write(*writer_.strand, offset - object.address, word, site);
    }
    uint32_t held;
    std::memcpy(&held, object.data + (offset - object.address), sizeof held);
    held = merged(held);
    std::memcpy(object.data + (offset - object.address), &held, sizeof held);
  } else if (const uint32_t at = offset - map.locks; at < map.lock_count * lock_bytes) {
    Lock& written = lock(place, at / lock_bytes, site);
    written.set(merged(written.value()) & largest_lock_value, writer_);
  } else if (const uint32_t at = offset - map.descriptors; at < map.descriptor_count * descriptor_bytes) {
    Slot& slot = slots(place)[at / descriptor_bytes];
    const uint32_t index = at % descriptor_bytes / word;
    slot.words[index] = merged(slot.words[index]);
    if (index == 1) slot.argument = nullptr;
    slot.hold(nullptr, -1);
  } else if (const uint32_t at = offset - map.channels; at < 2 * map.channel_count * channel_bytes) {
    // Each channel has a control register and then a queue.
    if (at % channel_bytes) return push(place, at / channel_bytes, merged(0), site);
    if (const uint32_t modes = merged(0) & ~(channel_reset | channel_idle_bits)) {
      sim::fault(site,
                 "sets the bits %#x that control a DMA channel of %s; compression, pauses, out-of-order "
                 "descriptors and finish-on-TLAST are not simulated",
                 modes, spell(place).c_str());
    }
    if (!(merged(0) & channel_reset)) return;
    if (place.row == 0) sim::fault(site, "pauses a shim's DMA channel, which is not simulated");
    const uint32_t number = at / channel_bytes;
    if (Dma* dma = find_channel(place, number >= map.channel_count, number % map.channel_count))
      dma->reset(site);
  } else if (!only_observes(place.row, offset)) {
    sim::fault(site,
               "writes the register %#x of %s, which is not simulated; those of memory, locks, descriptors "
               "and queues are",
               offset, spell(place).c_str());
  }
}

void Registers::patch(uint32_t address, const Object& argument, int64_t offset, sim::Site site) {
  const sim::Place place = place_of(address);
  const RegisterMap& map = RegisterMap::of_row(0);
  const uint32_t at = (address & 0xfffff) - map.descriptors;
  if (place.row != 0 || at >= map.descriptor_count * descriptor_bytes || at % descriptor_bytes != word) {
    sim::fault(site, "patches the register %#x, which is not the address of a shim's descriptor", address);
  }
  Slot& slot = slots(place)[at / descriptor_bytes];
  slot.argument = &argument;
  slot.argument_offset = offset;
  slot.hold(nullptr, -1);
}

void Registers::push(sim::Place place, uint32_t queue, uint32_t command, sim::Site site) {
  const RegisterMap& map = RegisterMap::of_row(place.row);
  Dma& dma = channel(place, queue >= map.channel_count, queue % map.channel_count, site);
  const std::span<Slot> usable = slots_for(dma);
  const int lowest = usable.data() - slots(place).data();

  Task task{.chain = {}, .runs = (command >> 16 & 255) + 1, .issues_token = command >> 31 != 0};
  for (int number = command & (place.row == 1 ? 63 : 15); number >= 0 && task.loops_to < 0;) {
    if (number < lowest || number >= lowest + std::ssize(usable)) {
      sim::fault(site, "starts %s on descriptor %d, and that channel has %d to %td", dma.name.c_str(), number,
                 lowest, lowest + std::ssize(usable) - 1);
    }
    Slot& slot = usable[number - lowest];
    if (!slot.descriptor) decode(place, number, site);
    if (const auto seen = std::ranges::find(task.chain, slot.descriptor); seen != task.chain.end()) {
      task.loops_to = seen - task.chain.begin();
    } else {
      task.chain.push_back(slot.descriptor);
    }
    number = slot.next;
  }
  dma.start(task);
}

void Registers::decode(sim::Place place, int number, sim::Site site) {
  const RegisterMap& map = RegisterMap::of_row(place.row);
  Slot& slot = slots(place)[number];
  const auto field = [&](std::string_view name) -> int64_t {
    const auto found = std::ranges::find(map.fields, name, &BitField::name);
    if (found == map.fields.end()) return 0;
    return slot.words[found->word] >> found->shift & ((int64_t{1} << found->bits) - 1);
  };
  const auto lock_value = [&](std::string_view name) { return (field(name) ^ 64) - 64; };
  const auto refuse = [&](const char* why) {
    sim::fault(site, "starts descriptor %d of %s, %s", number, spell(place).c_str(), why);
  };
  // A memory tile counts its western neighbour's memory and locks first, and then its own.
  const auto owner = [&](int64_t& index, int64_t per_tile) -> sim::Place {
    if (place.row != 1) return place;
    const int column = place.col - 1 + index / per_tile;
    index %= per_tile;
    return {column, 1};
  };
  const auto lock_in = [&](std::string_view name) {
    int64_t index = field(name);
    const sim::Place where = owner(index, map.lock_count);
    return &lock(where, index, site);
  };

  if (!field("valid_bd")) refuse("which has not been written, or is not marked valid");
  if (!field("buffer_length")) refuse("whose length is 0");
  for (const BitField& each : map.fields) {
    if (std::string_view(each.name).find("zero") != std::string_view::npos && field(each.name))
      refuse("whose padding is not simulated when it is written as registers; use aiex.dma_configure_task");
  }

  Descriptor made;
  int64_t offset = slot.argument_offset;
  if (place.row == 0) {
    if (!(made.array = slot.argument)) refuse("which has no host address; give it one with address_patch");
    if (offset < 0 || offset % word) refuse("whose patched address is not that of a word of its array");
  } else {
    int64_t address = field("buffer_offset") * word;
    const sim::Place where = owner(address, map.memory_bytes);
    made.array = &buffer(where, address, site);
    offset = address - made.array->address;
  }

  // A size of 0 never wraps, and strides are held less one.
  made.pattern = Pattern(offset, word);
  int64_t left = field("buffer_length");
  for (const std::string level : {"d0", "d1", "d2"}) {
    const int64_t wrap = field(level + "_size"), size = wrap ? std::min(wrap, left) : left;
    made.pattern.repeat(size, (field(level + "_stride") + 1) * word);
    left = (left + size - 1) / size;
  }
  made.pattern.truncate(field("buffer_length") * word);
  made.iterations = field("iteration_size") + 1;
  made.step = (field("iteration_stride") + 1) * word;
  made.iteration = field("iteration_current") % made.iterations;

  if (const int64_t value = lock_value("lock_acq_val"); field("lock_acq_enable")) {
    made.acquire = {lock_in("lock_acq_id"), uint32_t(std::abs(value)), value >= 0};
  }
  if ((made.release_value = lock_value("lock_rel_val"))) made.release = lock_in("lock_rel_id");
  if (field("enable_packet")) made.header = field("packet_type") << 12 | field("packet_id");
  made.number = number;
  made.site = site;
  slot.hold(std::make_shared<Descriptor>(std::move(made)), field("use_next_bd") ? field("next_bd") : -1);
}

}  // namespace anytile::npu
