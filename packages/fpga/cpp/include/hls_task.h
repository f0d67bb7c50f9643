// A task runs its function again and again, as its inputs allow, and never ends.
#pragma once

#include <cstdio>
#include <tuple>
#include <utility>

#include "hls_stream.h"
#include "hls_streamofblocks.h"

namespace hls {

class task {
 public:
  task() = default;
  task(const task&) = delete;

  template <class Result, class... Parameters, class... Arguments>
  task(Result (*function)(Parameters...), Arguments&&... arguments) {
    (*this)(function, std::forward<Arguments>(arguments)...);
  }

  template <class Result, class... Parameters, class... Arguments>
  void operator()(Result (*function)(Parameters...), Arguments&&... arguments) {
    if (std::exchange(is_started_, true)) return;
    start(function, std::tuple<Parameters...>(std::forward<Arguments>(arguments)...),
          std::index_sequence_for<Parameters...>());
  }

 private:
  template <class Function, class Arguments, std::size_t... Index>
  static void start(Function function, Arguments arguments, std::index_sequence<Index...>) {
    using Call = std::pair<Function, Arguments>;
    const auto run = [](void* context) {
      Call& call = *static_cast<Call*>(context);
      call.first(std::get<Index>(call.second)...);
    };
    anytile::hls::start_task({anytile::hls::use("", std::get<Index>(arguments), 0)...}, run,
                             new Call(function, arguments));
  }

  bool is_started_ = false;
};

// Stands in a testbench for a top function that restarts itself.
struct autorestart {
  template <class Function, class... Arguments>
  autorestart(unsigned long runs, Function top, Arguments&&... arguments) {
    while (runs--) top(arguments...);
  }
};

}  // namespace hls
