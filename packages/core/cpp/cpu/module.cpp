#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "program.hpp"
#include "shortcut.hpp"

namespace nb = nanobind;
using namespace anytile;
using namespace anytile::cpu;

namespace {

// An input is a float, or the address of an array.
void run_program(Program& program, const nb::list& inputs, const std::vector<std::uintptr_t>& results,
                 const Sizes& sizes) {
  std::vector<float> scalars(inputs.size());
  std::vector<const void*> sources;
  for (const nb::handle input : inputs) {
    const bool scalar = PyFloat_Check(input.ptr());
    sources.push_back(scalar ? &(scalars[sources.size()] = nb::cast<float>(input))
                             : reinterpret_cast<const void*>(nb::cast<std::uintptr_t>(input)));
  }
  std::vector<void*> targets;
  for (const std::uintptr_t address : results) targets.push_back(reinterpret_cast<void*>(address));
  program.run(sources.data(), targets.data(), sizes);
}

void add_route(Shortcut& shortcut, const std::vector<Shortcut::Spec>& inputs, nb::object program,
               const Sizes& sizes,
               const std::vector<std::tuple<std::optional<Size>, float, bool, bool>>& feeds,
               std::vector<Shortcut::Spec> results, bool always_tuple) {
  Shortcut::Route route{std::move(program), sizes, {}, std::move(results), always_tuple};
  for (const auto& [argument, value, scalar, may_be_result] : feeds) {
    route.feeds.push_back({argument, value, scalar, may_be_result});
  }
  shortcut.add(inputs, std::move(route));
}

// A CPU kernel's `__call__`. A Python frame here would be slower, and `torch.compile` would trace it.
nb::object call_kernel(nb::handle kernel, const nb::args& inputs, const nb::kwargs& options) {
  const nb::handle out = options.size() == 1 ? PyDict_GetItem(options.ptr(), known.out.ptr()) : nullptr;
  if (out || options.size() == 0) {
    const nb::object shortcut = nb::getattr(kernel, known.shortcut);
    nb::object result = nb::cast<const Shortcut&>(shortcut).call(inputs, out ? out : nb::handle(Py_None));
    if (!result.is_none()) return result;
  }
  return kernel.attr("call_in_python")(*inputs, **options);
}

auto bytes_of(SmallMemory& memory) {
  return nb::ndarray<nb::numpy, std::uint8_t>(memory.data(), {memory.size()}, nb::find(memory));
}

}  // namespace

NB_MODULE(_native, module) {
  look_up_known();
  module.attr("MOST_THREADS") = ThreadPool::most_threads;
  module.def("default_pool", [] {
    static constexpr ThreadPool pool;
    return reinterpret_cast<std::uintptr_t>(static_cast<const Pool*>(&pool));
  });

  nb::class_<Program>(module, "Program")
      .def(nb::init<nb::object, std::uintptr_t, unsigned, double, Size, bool>(), nb::arg("library"),
           nb::arg("entry"), nb::arg("threads"), nb::arg("timeout"), nb::arg("cache_bytes"),
           nb::arg("tabulate"))
      .def("run", run_program)
      .def_prop_ro("tabulated", &Program::tabulated);

  nb::class_<SmallMemory>(module, "SmallMemory")
      .def_prop_ro("address",
                   [](SmallMemory& memory) { return reinterpret_cast<std::uintptr_t>(memory.data()); })
      .def_prop_ro("nbytes", &SmallMemory::size)
      .def_prop_ro("bytes", bytes_of, nb::rv_policy::reference);

  nb::class_<Shortcut>(module, "Shortcut")
      .def(nb::init<nb::object>())
      .def("add", add_route)
      .def("clear", &Shortcut::clear)
      .def("call", &Shortcut::call, nb::arg("inputs"), nb::arg("out").none());
  module.attr("call_kernel") = nb::cpp_function(call_kernel, nb::is_method(), nb::name("__call__"));
}
