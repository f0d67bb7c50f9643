#include "shortcut.hpp"

#include <algorithm>
#include <functional>

namespace anytile::cpu {
namespace {

namespace nb = nanobind;

constexpr Size most_feeds = 144, most_scalars = 512;

void append(Key& key, const Shortcut::Spec& spec) {
  key.insert(key.end(), {spec.second, spec.first.size()});
  key.insert(key.end(), spec.first.begin(), spec.first.end());
}

bool matches(const Key& key, const Shortcut::Spec& spec) {
  return key[0] == spec.second &&
         std::equal(key.begin() + 2, key.end(), spec.first.begin(), spec.first.end());
}

}  // namespace

void Shortcut::add(const std::vector<Spec>& inputs, Route route) {
  const auto is_large = [](const Step& step) {
    return step.feeds.size() > most_feeds || step.scalars.size() > most_scalars;
  };
  if (std::ranges::any_of(route.steps, is_large)) return;
  Key key;
  for (const Spec& spec : inputs) append(key, spec);
  routes_[key] = std::make_shared<const Route>(std::move(route));
}

nb::object Shortcut::allocate(const Spec& spec) const {
  const auto& [lengths, type] = spec;
  const nb::object shape = nb::steal(PyTuple_New(lengths.size()));
  const auto [dtype, item_bytes, code] = known.types[type];
  Size bytes = item_bytes;
  for (Size axis = 0; axis < lengths.size(); ++axis) {
    PyTuple_SetItem(shape.ptr(), axis, PyLong_FromSize_t(lengths[axis]));
    bytes *= lengths[axis];
  }
  if (bytes > SmallMemory::most_bytes) return device_.attr(known.allocate)(shape, dtype);
  return known.buffer(device_, shape, dtype, SmallMemory(bytes));
}

nb::object Shortcut::allocate(const Route& route) const {
  if (route.results.empty() && !route.always_tuple) return nb::none();
  if (route.results.size() == 1 && !route.always_tuple) return allocate(route.results[0]);
  nb::list buffers;
  for (const Spec& spec : route.results) buffers.append(allocate(spec));
  return nb::tuple(buffers);
}

std::optional<nb::object> Shortcut::call(const nb::tuple& inputs, nb::handle out, Inspector inspect) const {
  const Size argument_count = inputs.size();
  if (!nb::getattr(device_, known.closed).is(Py_False)) return {};
  std::vector<Operand> operands;
  operands.reserve(argument_count + 1);
  Key key;
  key.reserve(4 * argument_count + 8);
  for (Size i = 0; i < argument_count; ++i) {
    if (!inspect(inputs[i], device_, false, operands.emplace_back(), key)) return {};
  }
  const auto found = routes_.find(key);
  if (found == routes_.end()) return {};
  const std::shared_ptr<const Route> route = found->second;  // another thread may clear the routes
  for (const Step& step : route->steps) {
    for (const auto& [feed, input, bytes, most] : step.slides) {
      if (!(operands[input].scalar >= 0 && operands[input].scalar <= most)) return {};
    }
  }

  const nb::object result = out.is_none() ? allocate(*route) : nb::borrow(out);
  const bool several = PyTuple_CheckExact(result.ptr());
  const Size result_count = route->results.size();
  operands.resize(argument_count + result_count + route->updated.size());
  Operand* const targets = operands.data() + argument_count;
  if ((several ? nb::len(result) : !result.is_none()) != result_count) return {};
  for (Size i = 0; i < result_count; ++i) {
    const nb::handle target = several ? PyTuple_GetItem(result.ptr(), i) : result.ptr();
    if (out.is_none()) {  // it is what the route wants, and overlaps nothing
      targets[i] = {.data = address_of(target), .bytes = 0, .type = 0, .scalar = 0, .is_tensor = false};
      continue;
    }
    key.clear();
    if (!inspect(target, device_, true, targets[i], key) || !matches(key, route->results[i])) return {};
    if (std::any_of(targets, targets + i, [&](const Operand& other) { return other.overlaps(targets[i]); })) {
      return {};
    }
  }

  for (Size count = result_count; const Size input : route->updated) {
    Operand& target = targets[count];
    if (!inspect(inputs[input], device_, true, target, key)) return {};
    for (const Operand& other : std::span(operands).first(argument_count + count++)) {
      if (&other != &operands[input] && other.overlaps(target)) return {};
    }
  }
  for (const auto& [input, may_be_result] : route->read) {
    const Operand& operand = operands[input];
    for (const Operand& target : std::span(targets, result_count)) {
      const bool is_same =
          target.data == operand.data && target.bytes == operand.bytes && target.type == operand.type;
      if (target.overlaps(operand) && !(may_be_result && is_same)) return {};
    }
  }
  for (Size i = 0; i < result_count; ++i) {
    if (targets[i].is_tensor) mark_changed(several ? PyTuple_GetItem(result.ptr(), i) : result.ptr());
  }
  for (const Size input : route->updated) {
    if (operands[input].is_tensor) mark_changed(inputs[input]);
  }
  run(*route, operands);
  return result;
}

void Shortcut::run(const Route& route, std::span<const Operand> operands) {
  const Size first_temporary = operands.size() + route.constants.size();
  std::vector<std::optional<SmallMemory>> temporaries(route.temporary_bytes.size());
  const auto start_of = [&](Size array) {
    if (array < operands.size()) return operands[array].data;
    if (array < first_temporary) return address_of(route.constants[array - operands.size()]);
    std::optional<SmallMemory>& memory = temporaries[array - first_temporary];
    return (memory ? *memory : memory.emplace(route.temporary_bytes[array - first_temporary])).data();
  };
  for (const Step& step : route.steps) {
    void* arrays[most_feeds];
    std::ranges::transform(step.feeds, arrays, [&](Feed feed) { return start_of(feed.array) + feed.offset; });
    for (const auto& [feed, input, bytes, most] : step.slides) {
      arrays[feed] = static_cast<char*>(arrays[feed]) + Int64(operands[input].scalar) * bytes;
    }
    Scalar scalars[most_scalars];
    std::ranges::copy(step.scalars, scalars);
    for (const auto& [scalar, input] : step.scalar_arguments)
      scalars[scalar].real = float(operands[input].scalar);
    nb::cast<Program&>(step.program).run(arrays, scalars, step.grid.data(), step.elements);
    for (const Check& check : step.checks) {
      const SmallMemory& flag = *temporaries[check.array - first_temporary];
      if (std::all_of(flag.data(), flag.data() + flag.size(), std::logical_not{})) continue;
      PyErr_SetString(check.error.ptr(), check.message.c_str());
      throw nb::python_error();
    }
    for (const Size array : step.frees) temporaries[array - first_temporary].reset();
  }
}

}  // namespace anytile::cpu
