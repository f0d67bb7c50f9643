// The interpreter of the bytecode, which each core and the runtime sequence build on.
#pragma once

#include "fabric.hpp"

namespace anytile::npu {

class Script : public Agent {
 public:
  explicit Script(Fabric& fabric) : fabric_(fabric) {}

  std::vector<Instruction> code;
  std::vector<Word> registers;
  std::vector<std::int32_t> lists;  // operands that do not fit in an instruction

  void run();

 protected:
  ~Script() = default;
  // Runs an instruction that only this kind of script has.
  virtual void interact(const Instruction& instruction) = 0;

  sim::Site site(const Instruction& instruction) const { return fabric_.sites[instruction.site]; }
  std::byte* address(const Instruction& instruction, std::int64_t object, std::int64_t offset,
                     std::int64_t bytes);
  // The operand of an instruction that uses a lock, which must be one that a lock holds.
  std::int64_t lock_value(const Instruction& instruction) const;

  // A core's end of a FIFO, as AMD's compiler lowers it: a ring of buffers, two locks and two counters.
  struct Window {
    std::size_t first, depth;
    Lock *acquired, *released;  // none if the FIFO is not synchronized
    std::uint32_t per_object;
    std::string fifo;
    std::size_t oldest = 0;
    std::int32_t held = 0;
    const Instruction* acquired_at = nullptr;  // until the next release
    std::uint64_t repeats = 0;                 // how often that has run again, and got the same objects

    std::size_t object(std::size_t index) const {
      const std::size_t slot = oldest + index;
      return first + (slot < depth ? slot : slot - depth);
    }
  };

  Fabric& fabric_;
  std::vector<Window> windows_;
  sim::Cycles last_wait_ = 0;
  bool has_ended_ = false;
  bool is_starting_up_ = false;  // a core that has met no other yet
  bool is_sequence_ = false;

 private:
  std::int64_t quotient(const Instruction& instruction);
  void copy_memory(const Instruction& instruction);
  std::byte* access(const Instruction& instruction, bool is_store);

  sim::Taint loaded_ = 0;  // registers have no shadow, so garbage is taken to go to the next store
};

}  // namespace anytile::npu
