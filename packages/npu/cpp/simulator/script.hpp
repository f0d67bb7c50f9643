// The actors that run bytecode: each core, and the runtime sequence.
#pragma once

#include <anytile/aie_core.hpp>
#include <map>
#include <unordered_map>

#include "bytecode.hpp"
#include "dma.hpp"

namespace anytile::npu {

// A kernel in a compiled library, with the trampoline that gives it its arguments in their C types.
struct Function {
  void* address;
  void (*trampoline)(void* function, const Word* arguments, Word* result);
  aie::CoreState* state;
  sim::Library* library;
};

// What the scripts of one launch share.
struct Fabric {
  std::vector<Object> objects;
  std::deque<Pool> pools;
  std::deque<Lock> locks;
  std::deque<Shim> shims;
  std::vector<Function> functions;
  std::vector<sim::Site> sites;
};

// A core's end of a FIFO.
struct Port {
  const Pool* pool;
  bool produces;
  std::size_t oldest = 0;  // in the ring
  std::int32_t held = 0;

  sim::Channel& channel() const { return *pool->segments[0]; }
  std::size_t object(std::size_t index) const {
    const std::size_t slot = oldest + index;
    return pool->first + (slot < pool->depth ? slot : slot - pool->depth);
  }
};

// One of a shim's descriptors. It keeps what it holds after it is freed, until it is written again.
struct Slot {
  bool taken = false;
  std::int64_t task = 0;
  std::shared_ptr<sim::Cycles> overwritten;
};

class Script {
 public:
  explicit Script(Fabric& fabric) : fabric_(fabric) {}

  std::vector<Instruction> code;
  std::vector<Word> registers;
  std::vector<std::int32_t> lists;  // operands that do not fit in an instruction
  std::vector<Port> ports;

  void run();
  // After the sequence: lets the array settle, and warns of transfers that the sequence left behind.
  void finish_launch();

 private:
  sim::Site site(const Instruction& instruction) const { return fabric_.sites[instruction.site]; }
  std::byte* address(const Instruction& instruction, std::int64_t object, std::int64_t offset,
                     std::int64_t bytes);
  std::int64_t quotient(const Instruction& instruction);
  void interact(const Instruction& instruction);
  void call(const Instruction& instruction);
  void acquire(const Instruction& instruction);
  void release(const Instruction& instruction);
  void use_lock(const Instruction& instruction);
  void read_task(const Instruction& instruction, Task& task);
  Descriptor read_descriptor(const Instruction& instruction, const std::int32_t*& list, std::int64_t runs);
  void write_descriptors(const Instruction& instruction, Task& task, std::int64_t handle);
  void use_task(const Instruction& instruction);

  Fabric& fabric_;
  aie::CoreState core_;
  sim::Cycles last_wait_ = 0;
  std::vector<Word> arguments_;
  Task unnamed_task_;
  std::unordered_map<std::int64_t, Task> tasks_;
  std::int64_t tasks_configured_ = 0;
  std::map<int, std::array<Slot, 16>> slots_;  // by column
};

}  // namespace anytile::npu
