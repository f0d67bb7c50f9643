// The runtime sequence: what the host has the NPU's firmware do in one launch.
#pragma once

#include <unordered_map>

#include "registers.hpp"
#include "script.hpp"

namespace anytile::npu {

class Sequence final : public Script {
 public:
  explicit Sequence(Fabric& fabric) : Script(fabric), tiles(fabric, *this) { is_sequence_ = true; }

  Registers tiles;

  // Runs the script, lets the array settle, and warns of transfers that were left behind.
  void launch();

 private:
  void interact(const Instruction& instruction) override;
  void read_task(const Instruction& instruction, Task& task);
  Descriptor read_descriptor(const Instruction& instruction, const std::int32_t*& list, std::int64_t runs);
  void write_descriptors(const Instruction& instruction, Task& task, std::int64_t handle);
  void use_task(const Instruction& instruction);

  Task unnamed_task_;
  std::unordered_map<std::int64_t, Task> tasks_;
  std::int64_t tasks_configured_ = 0;
};

}  // namespace anytile::npu
