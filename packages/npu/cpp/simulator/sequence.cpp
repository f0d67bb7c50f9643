#include "sequence.hpp"

#include <cinttypes>

#include "timing.hpp"

namespace anytile::npu {
namespace {

using std::int64_t, std::uint64_t;

// A task's handle has a serial number above these bits, and its channel and whether it has a token in them.
constexpr int handle_shift = 16;
constexpr int64_t token_bit = 1 << (handle_shift - 1);

// What a shim's descriptor holds. _design/descriptors.py checks the same of numbers that are constants.
constexpr int64_t word = 4, largest_size = 1023, most_iterations = 64, most_runs = 256;
constexpr int64_t largest_stride_bytes = word << 20, largest_length_bytes = (word << 32) - word;

}  // namespace

// The list is: its template, whether a size or stride is computed, and the
// element's bytes. Then come registers for: object, offset in bytes, length or -1, four sizes and four
// strides, outermost first.
Descriptor Sequence::read_descriptor(const Instruction& i, const std::int32_t*& list, int64_t runs) {
  const auto number = [&] { return registers[*list++].integer; };
  const char* fifo = fabric_.dmas[i.a].subject.c_str();
  Descriptor made = fabric_.templates[*list++];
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
  if (length != -1 && made.padding.levels.empty() && length != pattern.length() / element) {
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
  made.array = &array;
  made.written_at = site(i);
  made.pattern = pattern;
  made.iterations = sizes[0];
  made.step = step;
  return made;
}

// The list is: whether there is a token, a register with the number of runs, the link that the chain loops
// to, the number of descriptors, and then each of those.
void Sequence::read_task(const Instruction& i, Task& task) {
  const std::int32_t* list = lists.data() + i.b;
  task.issues_token = *list++;
  task.runs = std::max<int64_t>(registers[*list++].integer, 1);
  if (i.opcode == Opcode::configure && task.runs > most_runs) {
    sim::fault(site(i), "gave a task the repeat_count %" PRId64 ", and the limit is 255", task.runs - 1);
  }
  task.loops_to = *list++;
  task.chain.clear();
  for (int left = *list++; left > 0; --left) {
    task.chain.push_back(std::make_shared<Descriptor>(read_descriptor(i, list, task.runs)));
  }
}

// As AMD's compiler does, this takes the lowest free slots. A transfer with no handle only borrows its own.
void Sequence::write_descriptors(const Instruction& i, Task& task, int64_t handle) {
  const Dma& dma = fabric_.dmas[i.a];
  std::vector<Slot>& slots = tiles.slots(dma.place);
  Slot* previous = nullptr;
  for (const auto& descriptor : task.chain) {
    if (descriptor->number < 0) {
      const std::span<Slot> usable = tiles.slots_for(dma);
      const auto free =
          std::ranges::find_if(usable, [](Slot& slot) { return !slot.taken && !slot.is_loaded; });
      if (free == usable.end()) {
        sim::fault(site(i),
                   "needs more than the %zu buffer descriptors of %s for a transfer on %s; "
                   "await or free earlier ones first",
                   usable.size(), spell(dma.place).c_str(), dma.subject.c_str());
      }
      descriptor->number = &*free - slots.data();
    }
    Slot& slot = slots[descriptor->number];
    if (handle && slot.taken) {
      sim::fault(site(i), "gave a transfer on %s descriptor %d, which another holds; free that one first",
                 dma.subject.c_str(), descriptor->number);
    }
    slot.hold(descriptor, -1);
    slot.words = {};
    if (previous) previous->next = descriptor->number;
    previous = &slot;
    if (!handle) continue;
    tasks_.erase(slot.task);
    slot.taken = true;
    slot.task = handle;
  }
  if (task.loops_to >= 0) previous->next = task.chain[task.loops_to]->number;
}

void Sequence::interact(const Instruction& i) {
  actor->now += i.opcode == Opcode::free ? 0 : timing::command;
  last_wait_ = actor->now;
  const auto listed = [&](int index) { return registers[lists[i.b + index]].integer; };
  switch (i.opcode) {
    case Opcode::set_lock:
      sim::progress();
      return fabric_.locks[i.a].set(lock_value(i), *this);
    case Opcode::await_token:
      return fabric_.dmas[i.a].await_token(site(i));
    case Opcode::sync:
      return tiles.channel({int(listed(0)), int(listed(1))}, listed(2), listed(3), site(i))
          .await_token(site(i));
    case Opcode::write_registers:
      for (int index = 0; index < i.c; ++index) {
        tiles.write(registers[i.a].integer + word * index, listed(index), registers[i.to].integer, site(i));
      }
      return;
    case Opcode::patch:
      return tiles.patch(registers[i.a].integer, fabric_.objects[i.c], registers[i.b].integer, site(i));
    case Opcode::transfer:
      read_task(i, unnamed_task_);
      write_descriptors(i, unnamed_task_, 0);
      return fabric_.dmas[i.a].start(unnamed_task_);
    case Opcode::configure: {
      read_task(i, unnamed_task_);
      const int64_t handle =
          ++tasks_configured_ << handle_shift | (unnamed_task_.issues_token ? token_bit : 0) | i.a;
      write_descriptors(i, unnamed_task_, handle);
      tasks_[registers[i.to].integer = handle] = unnamed_task_;
      return;
    }
    default:
      return use_task(i);
  }
}

void Sequence::use_task(const Instruction& i) {
  const int64_t handle = registers[i.a].integer, serial = handle >> handle_shift;
  const auto number = static_cast<std::size_t>(handle & (token_bit - 1));
  if (serial < 1 || serial > tasks_configured_ || number >= fabric_.dmas.size()) {
    sim::fault(site(i), "used %" PRId64 " as a task, and it is not one", handle);
  }
  Dma& dma = fabric_.dmas[number];
  const auto task = tasks_.find(handle);
  if (i.opcode == Opcode::start) {
    if (task == tasks_.end()) {
      sim::fault(site(i), "started a transfer on %s after freeing it, and its descriptor has gone to another",
                 dma.subject.c_str());
    }
    return dma.start(task->second);
  }
  if (i.opcode == Opcode::await) {
    if (!(handle & token_bit))
      sim::fault(site(i), "awaits a transfer on %s that issues no token", dma.subject.c_str());
    dma.await_token(site(i));
  }
  if (task == tasks_.end()) return;
  std::vector<Slot>& slots = tiles.slots(dma.place);
  for (const auto& descriptor : task->second.chain) slots[descriptor->number].taken = false;
}

void Sequence::launch() {
  tasks_.clear();
  tasks_configured_ = 0;
  strand = actor->strand;
  last_wait_ = actor->now;
  tiles.begin_launch();
  run();

  // A shim that loops for ever never settles.
  const sim::Cycles end = actor->now;
  const auto bytes_moved = [&] {
    uint64_t total = 0;
    for (const Dma& dma : fabric_.dmas) total += dma.is_host && !dma.is_endless() ? dma.bytes_moved() : 0;
    return total;
  };
  uint64_t before;
  do {
    before = bytes_moved();
    sim::poll({});
  } while (bytes_moved() != before);
  for (Dma& dma : fabric_.dmas) {
    if (dma.is_host) dma.finish_launch(end);
  }
}

}  // namespace anytile::npu
