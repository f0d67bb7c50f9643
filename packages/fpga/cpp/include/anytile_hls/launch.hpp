// Plays the host: puts a kernel's arguments on the card, starts it, and brings its results back.
#pragma once

#include <cstddef>

#include "anytile/sim.hpp"
#include "anytile_hls/fifo.hpp"
#include "anytile_hls/memory.hpp"

namespace anytile::hls {

// anytile/fpga/_hls/job.py declares the same.
struct Argument {
  enum Kind : int { value, input, output };

  const char* name;  // null ends the list
  Kind kind;
  void* data;
  std::size_t bytes;
};

using Testbench = void (*)(void* const* arguments);

class Launch {
 public:
  // The arguments and trials must outlive the run.
  void prepare(const char* name, Testbench testbench, const Argument* arguments, const Trial* depths) {
    testbench_ = testbench;
    arguments_ = arguments;
    trials = depths;
    memory.reset();
    for (int n = 0; arguments[n].name; ++n) {
      const Argument& argument = arguments[n];
      on_card_[n] = argument.data;
      if (argument.kind == Argument::output) {
        // A block of its own starts as poison, is guarded, and cannot overwrite an input that is still
        // needed.
        on_card_[n] = sim::engine().add_block(argument.name, Memory::padded(argument.bytes)).data;
      } else if (argument.kind == Argument::input) {
        sim::engine().describe_memory(argument.data, argument.bytes, "an input buffer, which is read-only");
      }
      if (argument.kind != Argument::value) memory.add_port(argument.name, on_card_[n], argument.bytes);
    }
    sim::engine().add_actor(name, {}, [](void* self) { static_cast<Launch*>(self)->run(); }, this);
  }

 private:
  static constexpr int max_arguments = 2048;  // more than a traced function has operations

  void run() {
    testbench_(on_card_);
    memory.report_traffic();
    for (int n = 0; arguments_[n].name; ++n) {
      const Argument& argument = arguments_[n];
      if (argument.kind == Argument::output) __builtin_memcpy(argument.data, on_card_[n], argument.bytes);
    }
  }

  Testbench testbench_;
  const Argument* arguments_;
  void* on_card_[max_arguments];
};

inline Launch launch;

}  // namespace anytile::hls
