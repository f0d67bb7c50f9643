// The instructions that only the runtime sequence has: those of the shims' tasks.
#include <cinttypes>

#include "script.hpp"
#include "timing.hpp"

namespace anytile::npu {
namespace {

using std::int64_t, std::uint64_t;

// A task's handle has a serial number above these bits, and its shim and whether it has a token in them.
constexpr int handle_shift = 16;
constexpr int64_t token_bit = 1 << (handle_shift - 1);

// What a shim's descriptor holds. _design/descriptors.py checks the same of numbers that are constants.
constexpr int64_t word = 4, largest_size = 1023, most_iterations = 64, most_runs = 256;
constexpr int64_t largest_stride_bytes = word << 20, largest_length_bytes = (word << 32) - word;

}  // namespace

// The list is: the slot or -1, whether a size or stride is computed, and the element's bytes. Then come
// registers for: object, offset in bytes, length or -1, four sizes and four strides, outermost first.
Descriptor Script::read_descriptor(const Instruction& i, const std::int32_t*& list, int64_t runs) {
  const auto number = [&] { return registers[*list++].integer; };
  const char* fifo = fabric_.shims[i.a].fifo.c_str();
  const int slot = *list++;
  const bool computed = *list++;
  const int64_t element = *list++;
  const Object& array = fabric_.objects[number()];
  const int64_t offset = number();
  const int64_t length = number();
  int64_t sizes[4], strides[4];
  std::ranges::generate(sizes, number);
  std::ranges::generate(strides, number);

  // Each number is bounded before it is multiplied, so nothing overflows.
  Pattern pattern(offset, element);
  for (int level = 3; level >= 0; --level) {
    const int64_t size = sizes[level], stride = size == 1 ? 0 : strides[level];
    const int64_t most = level == 0 ? most_runs * most_iterations : largest_length_bytes / pattern.length();
    const bool continues_run = pattern.is_contiguous() && stride == pattern.length() / element;
    if (size < 1 || size > most || stride < (level > 0 && size > 1) ||
        (stride > largest_stride_bytes / element && (level == 0 || !continues_run))) {
      sim::fault(site(i),
                 "gave a transfer on %s the size %" PRId64 " and stride %" PRId64
                 ", which no descriptor holds",
                 fifo, size, strides[level]);
    }
    if (level > 0) pattern.repeat(size, stride * element);
  }
  const int64_t step = sizes[0] > 1 ? strides[0] * element : 0;
  const int64_t reach = pattern.reach() + (std::min(sizes[0], runs) - 1) * step;
  if (offset < 0 || offset > array.size - reach) {
    sim::fault(site(i),
               "gave a transfer on %s the bytes %" PRId64 " to %" PRId64 " of %s, which has %" PRId64, fifo,
               offset, static_cast<int64_t>(uint64_t(offset) + reach), array.name.c_str(), array.size);
  }
  if (!pattern.moves_whole_words() || step % word != 0) {
    sim::fault(site(i), "gave a transfer on %s an offset, run or stride that is not whole 4-byte words",
               fifo);
  }
  if (length != -1 && length != pattern.length() / element) {
    sim::fault(site(i), "gave a transfer on %s the length %" PRId64 ", and sizes that make %" PRId64, fifo,
               length, pattern.length() / element);
  }
  const bool wraps_fit = sizes[3] * element / word <= largest_size && sizes[2] <= largest_size;
  if (computed && (sizes[0] > most_iterations || !(wraps_fit || pattern.is_contiguous()))) {
    sim::warn(
        "a transfer on %s has computed sizes that no one descriptor holds, so aiecc must know them to "
        "split it up; keep the inner two within 1,023 and the outermost of four within 64",
        fifo);
  }
  return {array.data, pattern, sizes[0], step, slot, nullptr};
}

// The list is: whether there is a token, a register with the number of runs, the number of descriptors, and
// then each of those.
void Script::read_task(const Instruction& i, Task& task) {
  const std::int32_t* list = lists.data() + i.b;
  task.issues_token = *list++;
  task.runs = std::max<int64_t>(registers[*list++].integer, 1);
  task.chain.clear();
  for (int left = *list++; left > 0; --left) task.chain.push_back(read_descriptor(i, list, task.runs));
}

// As AMD's compiler does, this takes the lowest free slots. A transfer with no handle only borrows its own.
void Script::write_descriptors(const Instruction& i, Task& task, int64_t handle) {
  const Shim& shim = fabric_.shims[i.a];
  auto& slots = slots_[shim.place.col];
  for (Descriptor& descriptor : task.chain) {
    if (descriptor.slot < 0) descriptor.slot = std::ranges::find(slots, false, &Slot::taken) - slots.begin();
    if (descriptor.slot == std::ssize(slots)) {
      sim::fault(site(i),
                 "needs more than the %zu buffer descriptors of shim (%d, 0) for a transfer on %s; "
                 "await or free earlier ones first",
                 slots.size(), shim.place.col, shim.fifo.c_str());
    }
    Slot& slot = slots[descriptor.slot];
    if (handle && slot.taken) {
      sim::fault(site(i), "gave a transfer on %s descriptor %d, which another holds; free that one first",
                 shim.fifo.c_str(), descriptor.slot);
    }
    if (slot.overwritten) *slot.overwritten = sim::current->now;
    slot.overwritten = descriptor.overwritten = std::make_shared<sim::Cycles>(never);
    if (!handle) continue;
    tasks_.erase(slot.task);
    slot.taken = true;
    slot.task = handle;
  }
}

void Script::use_task(const Instruction& i) {
  sim::current->now += i.opcode == Opcode::free ? 0 : timing::command;
  last_wait_ = sim::current->now;
  if (i.opcode == Opcode::await_token) return fabric_.shims[i.a].await_token(site(i));
  if (i.opcode == Opcode::transfer) {
    read_task(i, unnamed_task_);
    write_descriptors(i, unnamed_task_, 0);
    return fabric_.shims[i.a].start(unnamed_task_);
  }
  if (i.opcode == Opcode::configure) {
    read_task(i, unnamed_task_);
    const int64_t handle =
        ++tasks_configured_ << handle_shift | (unnamed_task_.issues_token ? token_bit : 0) | i.a;
    write_descriptors(i, unnamed_task_, handle);
    tasks_[registers[i.to].integer = handle] = unnamed_task_;
    return;
  }

  const int64_t handle = registers[i.a].integer, serial = handle >> handle_shift;
  const auto number = static_cast<std::size_t>(handle & (token_bit - 1));
  if (serial < 1 || serial > tasks_configured_ || number >= fabric_.shims.size()) {
    sim::fault(site(i), "used %" PRId64 " as a task, and it is not one", handle);
  }
  Shim& shim = fabric_.shims[number];
  const auto task = tasks_.find(handle);
  if (i.opcode == Opcode::start) {
    if (task == tasks_.end()) {
      sim::fault(site(i), "started a transfer on %s after freeing it, and its descriptor has gone to another",
                 shim.fifo.c_str());
    }
    return shim.start(task->second);
  }
  if (i.opcode == Opcode::await) {
    if (!(handle & token_bit))
      sim::fault(site(i), "awaits a transfer on %s that issues no token", shim.fifo.c_str());
    shim.await_token(site(i));
  }
  if (task == tasks_.end()) return;
  for (const Descriptor& descriptor : task->second.chain)
    slots_[shim.place.col][descriptor.slot].taken = false;
}

void Script::finish_launch() {
  const sim::Cycles end = sim::current->now;
  const auto bytes_moved = [&] {
    uint64_t total = 0;
    for (const Shim& shim : fabric_.shims) total += shim.bytes_moved;
    return total;
  };
  uint64_t before;
  do {
    before = bytes_moved();
    sim::poll({});
  } while (bytes_moved() != before);

  for (const Shim& shim : fabric_.shims) {
    if (shim.unfinished() > 0) {
      sim::warn("the sequence ended with the %s of %s unfinished: %" PRIu64 " of %" PRIu64 " bytes moved",
                shim.fills ? "fill" : "drain", shim.fifo.c_str(), shim.bytes_moved, shim.bytes_started());
    } else if (!shim.fills && shim.last_finish > end) {
      sim::warn(
          "the sequence ended before the drain of %s did, so on a card the result may be incomplete; "
          "drain with wait=True",
          shim.fifo.c_str());
    } else if (!shim.fills && !shim.all_awaited()) {
      sim::warn(
          "nothing waits for the last drain of %s, so on a card it may still be in flight when the launch "
          "ends; drain with wait=True",
          shim.fifo.c_str());
    } else if (shim.last_finish > end) {
      sim::warn(
          "the sequence ended with the fill of %s in flight, so a card may read its array after the launch; "
          "fill with wait=True",
          shim.fifo.c_str());
    }
  }
}

}  // namespace anytile::npu
