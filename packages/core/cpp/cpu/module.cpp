#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "dlpack.hpp"
#include "program.hpp"
#include "shortcut.hpp"

namespace nb = nanobind;
using namespace anytile;
using namespace anytile::cpu;

namespace {

std::vector<Scalar> as_scalars(const nb::list& numbers) {
  std::vector<Scalar> scalars;
  for (const nb::handle number : numbers) {
    scalars.push_back(PyFloat_Check(number.ptr()) ? Scalar{.real = nb::cast<float>(number)}
                                                  : Scalar{.integer = nb::cast<Int64>(number)});
  }
  return scalars;
}

void run_program(Program& program, const std::vector<std::uintptr_t>& addresses, const nb::list& scalars,
                 const std::vector<Size>& grid, Size elements) {
  std::vector<void*> arrays;
  for (const std::uintptr_t address : addresses) arrays.push_back(reinterpret_cast<void*>(address));
  program.run(arrays.data(), as_scalars(scalars).data(), grid.data(), elements);
}

void make_step(Shortcut::Step* step, nb::object program, const std::vector<std::pair<Size, Size>>& feeds,
               std::vector<Shortcut::Slide> slides, const nb::list& scalars,
               std::vector<std::pair<Size, Size>> scalar_arguments, std::vector<Size> grid, Size elements,
               const std::vector<std::tuple<Size, nb::object, std::string>>& checks,
               std::vector<Size> frees) {
  new (step) Shortcut::Step{std::move(program),
                            {},
                            std::move(slides),
                            as_scalars(scalars),
                            std::move(scalar_arguments),
                            std::move(grid),
                            elements,
                            {},
                            std::move(frees)};
  for (const auto& [array, offset] : feeds) step->feeds.push_back({array, offset});
  for (const auto& [array, error, message] : checks) step->checks.push_back({array, error, message});
}

void add_route(Shortcut& shortcut, const std::vector<Shortcut::Spec>& inputs,
               std::vector<Shortcut::Spec> results, bool always_tuple, std::vector<Size> updated,
               std::vector<std::pair<Size, bool>> read, std::vector<nb::object> constants,
               std::vector<Size> temporary_bytes, std::vector<Shortcut::Step> steps) {
  shortcut.add(inputs, {std::move(results), always_tuple, std::move(updated), std::move(read),
                        std::move(constants), std::move(temporary_bytes), std::move(steps)});
}

// A CPU kernel's `__call__`. A Python frame here would be slower, and `torch.compile` would trace it.
nb::object call_kernel(nb::handle kernel, const nb::args& inputs, const nb::kwargs& options) {
  const nb::handle out = options.size() == 1 ? PyDict_GetItem(options.ptr(), known.out.ptr()) : nullptr;
  if (out || options.size() == 0) {
    const nb::object shortcut = nb::getattr(kernel, known.shortcut);
    if (auto result = nb::cast<const Shortcut&>(shortcut).call(inputs, out ? out : nb::handle(Py_None)))
      return *result;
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
  module.attr("PROGRAM_WIDTH") = program_width;
  module.def("follow_affinity", ThreadPool::follow_affinity);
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

  nb::class_<Shortcut::Step>(module, "Step")
      .def("__init__", make_step, nb::arg("program"), nb::arg("feeds"), nb::arg("slides"), nb::arg("scalars"),
           nb::arg("scalar_arguments"), nb::arg("grid"), nb::arg("elements"), nb::arg("checks"),
           nb::arg("frees"));

  nb::class_<Shortcut>(module, "Shortcut")
      .def(nb::init<nb::object>())
      .def("add", add_route, nb::arg("inputs"), nb::arg("results"), nb::arg("always_tuple"),
           nb::arg("updated"), nb::arg("read"), nb::arg("constants"), nb::arg("temporary_bytes"),
           nb::arg("steps"))
      .def("clear", &Shortcut::clear)
      .def(
          "call",
          [](const Shortcut& shortcut, const nb::tuple& inputs, nb::handle out) {
            return shortcut.call(inputs, out).value_or(nb::not_implemented());
          },
          nb::arg("inputs"), nb::arg("out").none())
      .def("call_on_tensors", [](const Shortcut& shortcut, const nb::tuple& inputs) {
        return shortcut.call(inputs, nb::none(), inspect_exchanged).value_or(nb::not_implemented());
      });
  module.attr("call_kernel") = nb::cpp_function(call_kernel, nb::is_method(), nb::name("__call__"));
}
