// Setting a launch up, and what happens as each kernel starts and ends.
#include "chip.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <stdexcept>

#include "circular_buffer.hpp"
#include "compute.hpp"
#include "window.hpp"

namespace anytile::tensix {
namespace {

// L1 outlives a launch. This has the serial number of the buffer that was last at each address.
std::map<uint32_t, uint64_t> resident_buffers;

void poison(const Core& core, uint32_t start, uint32_t end) {
  std::memset(core.host(start), static_cast<int>(sim::poison), end - start);
}

void insert_by_address(std::vector<Buffer>& buffers, Buffer buffer) {
  const auto after = std::ranges::upper_bound(buffers, buffer.address, {}, &Buffer::address);
  buffers.insert(after, std::move(buffer));
}

Arguments store_arguments(Core& core, const std::vector<uint32_t>& words) {
  const Arguments stored{core.arguments_end, static_cast<uint32_t>(words.size())};
  core.arguments_end += stored.count * sizeof(uint32_t);
  std::ranges::copy(words, reinterpret_cast<uint32_t*>(core.host(stored.address)));
  core.objects.push_back({stored.address, core.arguments_end, Object::arguments});
  return stored;
}

void warn_at_end(Site site, const char* what, const char* state, const char* remedy) {
  if (!site.file) return;
  sim::warn("%s ends while its %s from %s:%d is %s, which can corrupt the next launch; %s",
            sim::current->name(), what, site.file, site.line, state, remedy);
}

// What Metalium's firmware asserts, if its watcher is on, when a kernel returns.
void check_noc_is_idle(const Processor& self) {
  if (const Transfer* read = self.reads.any())
    warn_at_end(read->site, "read", "in flight", "call noc_async_read_barrier() first");
  if (const Transfer* write = self.writes.any()) {
    warn_at_end(write->site, "write", "in flight",
                write->route.posted ? "call noc_async_posted_writes_flushed() first"
                                    : "call noc_async_write_barrier() first");
  }
  if (const Transfer* increment = self.increments.any())
    warn_at_end(increment->site, "increment", "in flight", "call noc_async_atomic_barrier() first");
  for (int noc : {0, 1}) {
    warn_at_end(self.open_link[noc], "multicast", "still linked", "pass linked=false to the last one");
    warn_at_end(self.write_tag[noc], "transaction id", "still set", "call noc_async_write_set_trid(0) first");
  }
}

struct Code {
  sim::Library& library;
  void (*entry)();
  Dl_info object{};

  explicit Code(const std::filesystem::path& path)
      : library(sim::Library::open(path.c_str())),
        entry(reinterpret_cast<void (*)()>(library.find("anytile_tensix_main"))) {
    if (!entry || !dladdr(reinterpret_cast<void*>(entry), &object)) {
      throw std::runtime_error(path.string() + " is not a Metalium kernel");
    }
  }

  // A library stays loaded, and dladdr goes through every symbol that it has.
  static const Code* of(const std::filesystem::path& path) {
    static std::map<std::string, Code> known;
    return &known.try_emplace(path.native(), path).first->second;
  }
};

}  // namespace

void warn_near(const std::string& what) {
  const Site site = sim::current->site;
  if (!site.file) return sim::warn("%s %s", sim::current->name(), what.c_str());
  sim::warn("%s, near %s:%d, %s", sim::current->name(), site.file, site.line, what.c_str());
}

Chip* chip = nullptr;

void Core::poison_once() {
  if (std::exchange(poisoned, true)) return;
  std::memset(host(zeros_address), 0, zeros_size);
  for (const Object& object : objects) {
    if (object.kind == Object::circular_buffer && object.start < overflow_base)
      poison(*this, object.start, object.end);
  }
}

Processor::Processor(Core& core, void (*entry)()) : core(core), entry(entry) {}
Processor::~Processor() = default;

Chip::Chip(ChipModel given, uint32_t overflow_bytes, uint64_t accesses_to_watch)
    : model(std::move(given)), accesses_to_watch(accesses_to_watch), endpoints_(1 << 2 * coordinate_bits) {
  if (overflow_bytes) overflow_.emplace(model.worker_coordinates.size(), overflow_base, overflow_bytes);
  cores.reserve(model.worker_coordinates.size());
  for (const auto& [x, y] : model.worker_coordinates) {
    const int number = static_cast<int>(cores.size());
    Core& core = cores.emplace_back(
        Core{{number % model.columns, number / model.columns}, {x, y}, l1_memories().of(number)});
    if (overflow_) core.overflow = overflow_->of(number);
    core.objects.push_back({zeros_address, zeros_address + zeros_size, Object::zeros});
    endpoints_[y << coordinate_bits | x].core = &core;
  }
  for (int bank = 0; const auto& [x, y] : model.dram_coordinates)
    endpoints_[y << coordinate_bits | x].bank = bank++;
  const auto show = [](void*, int core) {
    enter_core(core);
    if (chip->overflow_) chip->overflow_->show(core);
  };
  sim::engine().on_enter(show, nullptr);
  sim::on_access = on_access;
  sim::tracks_order = accesses_to_watch > 0;
  divide_as_riscv_does();
  chip = this;
}

Chip::~Chip() {
  if (chip == this) chip = nullptr;
}

void Chip::add_network(const NetworkModel& given, const std::vector<Coordinates>& workers) {
  network.emplace(given, model.dram_coordinates.size());
  dram_flags.resize(model.dram_coordinates.size());
  for (std::size_t number = 0; const auto& [x, y] : workers) cores.at(number++).node = {x, y};
}

void Chip::add_buffer(bool in_dram, Buffer buffer, uint64_t serial) {
  if (buffer.bytes == 0) return;
  buffer.is_sharded = buffer.shards.has_value();
  const uint32_t address = buffer.address, alignment = in_dram ? model.dram_alignment : l1_alignment;
  const std::size_t banks = in_dram ? model.dram_coordinates.size() : cores.size();
  buffer.stride = (buffer.page_size + alignment - 1) / alignment * alignment;
  buffer.end = address + (buffer.shards ? buffer.shards->depth() : (buffer.pages() + banks - 1) / banks) *
                             buffer.stride;
  if (in_dram) return insert_by_address(dram_buffers_, std::move(buffer));
  if (!buffer.shards) {
    buffer.shards = {std::vector<uint32_t>(banks), {static_cast<uint32_t>(buffer.pages())}, {1}};
    std::iota(buffer.shards->banks.begin(), buffer.shards->banks.end(), 0);
  }
  const auto end = static_cast<uint32_t>(buffer.end);
  const bool is_new = std::exchange(resident_buffers[address], serial) != serial;
  for (Core& core : cores) {
    core.objects.push_back({address, end, Object::l1_buffer, 0, buffer.starts_unwritten});
    if (is_new) poison(core, address, end);
  }
  insert_by_address(l1_buffers_, std::move(buffer));
}

Buffer* Chip::buffer_around(bool in_dram, uint32_t address) {
  std::vector<Buffer>& buffers = in_dram ? dram_buffers_ : l1_buffers_;
  const auto after = std::ranges::upper_bound(buffers, address, {}, &Buffer::address);
  return after != buffers.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

void Chip::add_raw_buffer(bool in_dram, Buffer buffer) {
  has_raw_buffers = true;
  if (in_dram) return insert_by_address(dram_buffers_, std::move(buffer));
  for (Core& core : cores)
    core.objects.push_back({buffer.address, static_cast<uint32_t>(buffer.end), Object::l1_buffer});
  raw_l1_buffers_.push_back(buffer);
}

void Chip::copy_raw_l1_buffers(bool outward) {
  for (const Buffer& buffer : raw_l1_buffers_) {
    for (std::size_t number = 0; number < cores.size(); ++number) {
      std::byte *held = cores[number].host(buffer.address), *hosts = buffer.data + number * buffer.bank_pitch;
      std::memcpy(outward ? hosts : held, outward ? held : hosts, buffer.end - buffer.address);
    }
  }
}

void Chip::add_circular_buffer(const std::vector<int>& places,
                               const std::vector<CircularBufferIndex>& indices, uint32_t address,
                               uint32_t bytes, bool on_buffer) {
  const uint32_t first = indices.at(0).index;
  for (int number : places) {
    Core& core = cores.at(number);
    if (!on_buffer) core.objects.push_back({address, address + bytes, Object::circular_buffer, first});

    for (const auto& [index, page_size, tile] : indices) {
      const std::string name = "cb" + std::to_string(index);
      const uint32_t pages = bytes / page_size;
      sim::Channel& channel = sim::engine().add_channel(name.c_str(), core.place, pages, page_size, "page");
      core.circular_buffers.at(index) = &circular_buffers_.emplace_back(
          CircularBuffer{&channel, index, first, address, pages, page_size, tile, on_buffer});
      circular_buffers_.back().aliased = indices.size() > 1;
    }
  }
}

void Chip::add_semaphore(const std::vector<int>& places, uint32_t id, uint32_t initial) {
  const uint32_t address = semaphore_base + id * l1_alignment;
  for (int number : places) {
    Core& core = cores.at(number);
    core.objects.push_back({address, address + l1_alignment, Object::semaphore, id});
    const uint32_t words[l1_alignment / sizeof(uint32_t)] = {initial};
    std::memcpy(core.host(address), words, sizeof words);
    core.watch(address);
  }
}

void Chip::add_kernel(const KernelImage& image, const ComputeOptions* compute) {
  static constexpr const char* thread_names[] = {" (unpack)", " (math)", " (pack)"};
  std::vector<const Code*> builds;
  for (const auto& path : image.libraries) builds.push_back(Code::of(path));
  const bool split = builds.size() > 1;

  sim::Place origin = cores.at(image.cores.at(0)).place;
  for (int number : image.cores) {
    const sim::Place place = cores.at(number).place;
    origin = {std::min(origin.col, place.col), std::min(origin.row, place.row)};
  }
  for (std::size_t index = 0; int number : image.cores) {
    Core& core = cores[number];
    const Arguments own = store_arguments(core, image.arguments.at(index++));
    const Arguments common = store_arguments(core, image.common_arguments);
    const bool second_mover = std::ranges::any_of(core.processors, [](auto* each) { return !each->compute; });
    for (int thread = 0; const Code* code : builds) {
      Processor& self = processors_.emplace_back(core, code->entry);
      self.library_base = reinterpret_cast<uintptr_t>(code->object.dli_fbase);
      self.origin = origin;
      self.arguments[0] = own;
      self.arguments[1] = common;
      self.lane = compute ? compute_lane : second_mover;
      if (split) self.threads = 1 << thread;
      const std::string name = image.name + (split ? thread_names[thread++] : "");
      self.actor = &sim::engine().add_actor(name.c_str(), core.place, run, &self);
      self.actor->set_group(number);
      self.actor->attach(code->library);
      core.processors.push_back(&self);
      ++running_;
    }
    if (!compute) continue;
    const std::span threads = std::span(core.processors).last(builds.size());
    const auto unit = std::make_shared<ComputeUnit>(threads, *compute);
    for (Processor* thread : threads) thread->compute = unit;
  }
}

void Chip::run(void* processor) {
  if (!std::exchange(chip->started_, true)) chip->load_l1_buffers();
  auto& self = *static_cast<Processor*>(processor);
  self.stack_top = __builtin_frame_address(0);
  self.core.poison_once();
  self.entry();
  chip->finish(enter({}));
}

void Chip::finish(Processor& self) {
  self.flush_line();
  if (self.compute) {
    if (SharedCall call{{}, "the kernel's end", all_threads}) self.compute->finish();
  }
  check_noc_is_idle(self);
  self.actor->stall_until(self.writes_acknowledged, "write barrier");

  if (--running_ > 0) return;
  save_l1_buffers();
  for (const CircularBuffer& cb : circular_buffers_) check_at_end(cb);
  check_results_were_sent();
}

// Either half alone is common: kernels skip padding, and are given buffers that they do not need.
void Chip::check_results_were_sent() {
  for (const CircularBuffer& cb : circular_buffers_) {
    const Processor* taker = cb.front.owner;
    if (!cb.last_pop.file || taker->compute || cb.on_buffer || taker->core.find(cb.address)->was_read)
      continue;
    if (!cb.back.owner || !cb.back.owner->compute) continue;
    for (const auto [address, count] : taker->arguments) {
      for (uint32_t word : std::span(reinterpret_cast<const uint32_t*>(taker->core.host(address)), count)) {
        const Buffer* result = buffer_around(true, word);
        if (!result || result->address != word || !result->starts_unwritten || result->was_written) continue;
        fault(cb.last_pop,
              "ends the program, in which %s pops the pages of cb%u without reading any, and nothing has "
              "written the buffer at %#x that it was "
              "given; call noc_async_write_page before the pop",
              taker->actor->name(), cb.index, word);
      }
    }
  }
}

void Chip::for_each_l1_page(const Buffer& buffer, auto visit) {
  const PageMap& map = *buffer.shards;
  for (std::size_t position = 0, depth = map.depth(); position < map.banks.size(); ++position) {
    std::byte* bank = cores.at(map.banks[position]).host(buffer.address);
    for (std::size_t slot = 0; slot < depth; ++slot) {
      if (const auto page = map.page_at(position, slot); page && *page < buffer.pages())
        visit(bank + slot * buffer.stride, *page * buffer.page_size);
    }
  }
}

void Chip::load_l1_buffers() {
  copy_raw_l1_buffers(false);
  for (Buffer& buffer : l1_buffers_) {
    buffer.at_start.assign(buffer.data, buffer.data + buffer.bytes);
    buffer.at_start.resize(buffer.pages() * buffer.page_size);
    for_each_l1_page(buffer, [&](std::byte* held, std::size_t start) {
      std::memcpy(held, &buffer.at_start[start], buffer.page_size);
    });
  }
}

// Only the pages that the kernels changed: a thread of the host may have written to the rest meanwhile.
void Chip::save_l1_buffers() {
  copy_raw_l1_buffers(true);
  for (const Buffer& buffer : l1_buffers_) {
    if (!buffer.writable) continue;
    for_each_l1_page(buffer, [&](const std::byte* held, std::size_t start) {
      const std::size_t bytes = std::min<std::size_t>(buffer.page_size, buffer.bytes - start);
      if (std::memcmp(held, &buffer.at_start[start], bytes) != 0)
        std::memcpy(buffer.data + start, held, bytes);
    });
  }
}

Position position() {
  const Processor& self = enter({});
  const auto [x, y] = self.core.place;
  return {uint8_t(x),
          uint8_t(y),
          uint8_t(self.core.coordinates.first),
          uint8_t(self.core.coordinates.second),
          uint8_t(x - self.origin.col),
          uint8_t(y - self.origin.row)};
}

uint32_t argument_address(Site site, bool common, int index) {
  return enter(site).arguments[common].address + index * sizeof(uint32_t);
}

uint32_t argument(Site site, bool common, int index) {
  const Processor& self = enter(site);
  const auto [address, count] = self.arguments[common];
  if (static_cast<uint32_t>(index) >= count) {
    const char* option = common ? "common_args" : "args";
    fault(site, "reads %srun-time argument %d, but was given %u; add it to %s=", common ? "common " : "",
          index, count, option);
  }
  return reinterpret_cast<const uint32_t*>(self.core.host(address))[index];
}

void spend(uint32_t cycles) { sim::current->now += cycles; }

// A compute kernel's cores run ahead of the units that they drive, so only the greater of the two times
// counts.
void spend_on_scalars(uint32_t cycles) {
  if (!sim::is_timed || !sim::current) return;
  Processor& self = running();
  self.scalar_cycles += cycles;
  self.actor->now = self.compute ? std::max(self.actor->now, self.scalar_cycles) : self.actor->now + cycles;
}

}  // namespace anytile::tensix
