// A core: its program, its calls of kernels, and its use of locks and streams.
#pragma once

#include "inspector.hpp"
#include "script.hpp"

namespace anytile::npu {

class Core final : public Script, aie::Ports, sim::Obstacle {
 public:
  explicit Core(Fabric& fabric);

  Outlet outlet{*this};
  Inlet inlet{*this};
  Cascade *cascade_in = nullptr, *cascade_out = nullptr;

  using Script::Window;
  void add_window(Window window);
  // What it still holds, such as weights or the last rows of a window, was meant to stay, unless more waits.
  void finish_launch();
  std::string overdue(const Lock& lock) const override;

  Inspector inspector{fabric_};

 private:
  void interact(const Instruction& instruction) override;
  void call(const Instruction& instruction);
  void acquire(const Instruction& instruction);
  void release(const Instruction& instruction);
  void take(Acquisition wanted, std::uint32_t held, sim::Site site);
  bool can_signal() const;
  void explain(Report& report) const override;

  void put(Kind kind, const void* data, std::size_t bytes, bool last, sim::Site site) override;
  void get(Kind kind, void* data, std::size_t bytes, sim::Site site) override;

  aie::CoreState state_;
  std::vector<Word> arguments_;
  std::vector<const Object*> objects_;  // among them
  std::set<const Instruction*> inspected_;
  const Instruction* last_acquire_ = nullptr;
  Acquisition awaited_;
  std::uint32_t held_while_waiting_ = 0;
};

}  // namespace anytile::npu
