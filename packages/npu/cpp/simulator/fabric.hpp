// All that a loaded design has besides its cores' programs.
#pragma once

#include <anytile/aie_core.hpp>
#include <deque>
#include <map>
#include <set>

#include "bytecode.hpp"
#include "dma.hpp"

namespace anytile::npu {

// A kernel in a compiled library, with the trampoline that gives it its arguments in their C types.
struct Function {
  void* address;
  void (*trampoline)(void* function, const Word* arguments, Word* result);
  decltype(&anytile_aie_core) counted_state;
  aie::CoreState* state;
  sim::Library* library;
  std::string name;
};

struct Fabric {
  std::vector<Object> objects;  // the sequence's arguments come first
  std::deque<Lock> locks;
  std::map<std::tuple<int, int, int>, Lock*> numbered_locks;  // by column, row and number
  std::set<std::pair<int, int>> tiles_with_fifos;             // whose locks have no numbers here
  std::set<std::pair<int, int>> tiles_with_code;
  int columns = 0;
  bool has_spare_column = false;
  std::deque<Dma> dmas;
  std::vector<Descriptor> descriptors;  // that the design is loaded with
  std::vector<Descriptor> templates;    // what is constant in those that the sequence writes
  std::vector<Function> functions;
  std::vector<sim::Site> sites;

  sim::Stamp start_up;  // the cores' first stores, which are long over when the sequence writes to a tile
  bool may_repeat_calls = false;  // not under a debugger, whose breakpoints would stop in the trials
  std::set<std::tuple<const char*, int, int>> trespasses;  // the calls that were warned of, and on which side
};

}  // namespace anytile::npu
