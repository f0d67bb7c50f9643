// One run of a compiled design on the engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace anytile::hls {

struct Argument {
  // An output starts as poison, and an update as what the host holds.
  enum Kind : int { value, input, output, update };

  std::string name;
  Kind kind;
  void* data;
  std::size_t bytes;
};

struct Launch {
  std::string name;
  std::string library;
  // Whether to load it afresh, so that its static data is this run's alone.
  bool is_private = false;
  // Whether it is a kernel of anytile's own: its memory ports are modelled, and it needs little stack.
  bool is_generated = false;
  std::vector<Argument> arguments;
  // Takes the place of declared depths. The name "" stands for all others.
  std::map<std::string, std::uint32_t> depths;
  bool may_shrink = false;
};

struct Results {
  struct Depth {
    long declared = 0;
    std::size_t word_bytes = 0;  // of all the FIFOs that it sets
  };

  struct Poll {
    std::size_t actor, channel;
    bool wants_room;
  };

  int status = 0;
  std::uint64_t calls = 0;  // of the top function
  std::map<std::string, Depth> depths;
  std::vector<Poll> polls;  // the processes that were polling a stream at the end
};

// Fills the engine. The arguments must outlive the run.
void prepare(Launch launch);
// Of the last launch.
Results results();

}  // namespace anytile::hls
