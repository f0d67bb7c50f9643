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
  std::size_t word_bytes;  // the design may read all of a last word that the array only starts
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
  // What each variable with no initialiser holds, if not 0. The name "" stands for all others.
  std::map<std::string, double> fillers;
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

  // These are kept under check="all".
  std::map<std::string, std::string> unwritten;  // by variable: who read it before anything wrote it
  std::uint64_t digest = 0;                      // of all that the design gave

  void add_to_digest(const void* data, std::size_t bytes);
};

// Fills the engine. The arguments must outlive the run.
void prepare(Launch launch);
// Of the last launch.
Results results();

}  // namespace anytile::hls
