// Fills core's engine from an image of a design. _simulator/image.py defines the records, whose
// fields are read here in their order.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>
#include <utility>

#include "core.hpp"
#include "sequence.hpp"

namespace nb = nanobind;

namespace anytile::npu {
namespace {

using Path = std::filesystem::path;  // which may hold bytes that are not UTF-8
using Pairs = std::vector<std::pair<std::int64_t, std::int64_t>>;

// Records are named tuples, which are quicker to read in order than by name.
class Fields {
 public:
  explicit Fields(nb::handle record) : record_(nb::borrow<nb::tuple>(record)) {}

  nb::handle next() { return PyTuple_GetItem(record_.ptr(), position_++); }
  template <typename T>
  T next() {
    return nb::cast<T>(next());
  }
  sim::Place place() {
    const auto [col, row] = next<std::pair<int, int>>();
    return {col, row};
  }

 private:
  nb::tuple record_;
  Py_ssize_t position_ = 0;
};

// As image.py's `Descriptor` is packed. Lists are outermost first, and a lock or an object of -1 is none.
struct PackedDescriptor {
  std::int64_t object, offset, length, element;
  std::int64_t sizes[4], strides[4], before[4], after[4];
  std::int64_t iterations, step, iteration;
  std::int64_t acquired, acquire_value, exact, released, release_value;
  std::int64_t header, number, site, object_before, object_bytes;
};

template <typename T>
std::vector<T> unpack(nb::handle packed) {
  const auto bytes = nb::cast<nb::bytes>(packed);
  std::vector<T> items(bytes.size() / sizeof(T));
  std::memcpy(static_cast<void*>(items.data()), bytes.data(), bytes.size());
  return items;
}

void* symbol_in(const sim::Library& library, const std::string& symbol) {
  if (void* address = library.find(symbol.c_str())) return address;
  throw std::runtime_error("a compiled kernel has no symbol " + symbol);
}

timing::Rates read_rates(Fields record) {
  return {record.next<std::int64_t>(), record.next<std::int64_t>(), record.next<double>(),
          record.next<double>(), record.next<double>()};
}

// A loaded design. Its cores and DMA channels run from now on, and keep their state between launches.
class Array {
 public:
  explicit Array(nb::handle image) : interconnect_(read_rates(Fields(image.attr("rates")))) {
    is_checked_ = nb::cast<bool>(image.attr("is_checked"));
    fabric_.may_repeat_calls = nb::cast<bool>(image.attr("may_repeat_calls"));
    results_ = nb::cast<std::vector<int>>(image.attr("results"));
    allowance.renew();
    if (is_checked_) sim::on_access = observe;
    fabric_.columns = nb::cast<int>(image.attr("columns"));
    fabric_.has_spare_column = nb::cast<bool>(image.attr("has_spare_column"));
    read_sites(image.attr("sites"));
    for (int number = 1; number <= nb::cast<int>(image.attr("arguments")); ++number) {
      fabric_.objects.push_back({"argument " + std::to_string(number) + " of the sequence"});
    }
    for (nb::handle record : image.attr("buffers")) add_buffer(Fields(record));
    for (nb::handle record : image.attr("ledgers")) add_ledger(Fields(record));
    for (nb::handle record : image.attr("locks")) add_lock(Fields(record));
    for (const auto& packed : unpack<PackedDescriptor>(image.attr("descriptors"))) {
      read_descriptor(fabric_.descriptors.emplace_back(), packed);
    }
    for (nb::handle record : image.attr("functions")) add_function(Fields(record), image.attr("trampolines"));

    read_sequence(image);
    for (nb::handle record : image.attr("dmas")) add_dma(Fields(record));
    for (nb::handle record : image.attr("cores")) add_core(Fields(record));
    for (nb::handle record : image.attr("routes")) add_route(Fields(record));
    for (const auto& [from, to] : nb::cast<Pairs>(image.attr("cascades")))
      add_cascade(cores_.at(from), cores_.at(to));
    add_default_cascades();
    for (const Lock& lock : fabric_.locks) {
      if (!lock.ledger.objects || lock.releasers.empty()) continue;
      sim::Actor* actor = lock.releasers[0]->driver();
      const bool fills = lock.ledger.counts_filled;
      lock.ledger.objects->connect(fills ? actor : nullptr, fills ? nullptr : actor);
    }
  }

  // Between launches. The array goes on as it was.
  void replace_sequence(nb::handle instructions) {
    read_sites(instructions.attr("sites"));
    read_sequence(instructions);
  }

  // An argument is the address and size of an array, or a scalar and -1.
  void launch(const Pairs& arguments) {
    sequence_.registers = initial_registers_;
    for (std::size_t index = 0; const auto& [value, bytes] : arguments) {
      Object& array = fabric_.objects.at(index);
      array.data = reinterpret_cast<std::byte*>(value);
      array.size = bytes;
      if (bytes < 0) sequence_.registers[index].integer = value;
      ++index;
    }
    for (const int number : results_) {
      Object& result = fabric_.objects.at(number);
      result.shadow = nullptr;
      result.has_garbage = false;
      if (allowance.lasts()) add_shadow(result, true);
    }
    const auto body = [](void* self) {
      static_cast<Array*>(self)->sequence_.launch();
      for (Core& core : static_cast<Array*>(self)->cores_) core.finish_launch();
    };
    sequence_.actor = &engine_.add_actor(sequence_.name.c_str(), {}, body, this);
  }

 private:
  void read_sites(nb::handle sites) {
    fabric_.sites.clear();
    nb::object last;
    const char* file = nullptr;
    for (nb::handle site : sites) {
      if (nb::object path = site[0]; !path.is(last)) {
        const std::string& name = *files_.insert(nb::cast<Path>(last = path).string()).first;
        file = name.empty() ? nullptr : name.c_str();
      }
      fabric_.sites.push_back({file, nb::cast<int>(site[1])});
    }
  }

  void read_sequence(nb::handle holder) {
    fabric_.templates.clear();
    for (const auto& packed : unpack<PackedDescriptor>(holder.attr("templates"))) {
      read_descriptor(fabric_.templates.emplace_back(), packed);
    }
    read_script(sequence_, Fields(holder.attr("sequence")));
    initial_registers_ = sequence_.registers;
  }

  static void observe(const void* address, std::size_t bytes, bool is_store, const void* caller) {
    static_cast<Core*>(sim::current->context)
        ->inspector.observe(address, bytes, is_store, sim::code_site(caller));
  }

  void add_shadow(Object& object, bool is_written) {
    object.shadow = &engine_.add_shadow(object.name.c_str(), object.place, object.size);
    object.shadow->races_are_warnings = !sim::checks_all;
    if (is_written) object.shadow->bless(0, object.size);
  }

  void add_buffer(Fields record) {
    Object& object = fabric_.objects.emplace_back(Object{record.next<std::string>()});
    object.size = record.next<std::int64_t>();
    sim::Block& block = engine_.add_block(object.name.c_str(), object.size);
    object.data = block.data;
    object.guard = &block;
    const nb::handle initial = record.next();
    if (!initial.is_none()) std::memcpy(block.data, nb::bytes(initial).data(), object.size);
    object.misaligned = record.next<bool>();
    object.place = record.place();
    object.address = record.next<std::int64_t>();
    object.is_exclusive = record.next<bool>();
    if (is_checked_) add_shadow(object, !initial.is_none());
  }

  void add_ledger(Fields record) {
    const auto name = record.next<std::string>();
    const sim::Place place = record.place();
    const auto depth = record.next<std::uint32_t>();
    sim::Channel& channel =
        engine_.add_channel(name.c_str(), place, depth, record.next<std::size_t>(), "object");
    channel.preload(record.next<std::uint32_t>());
    if (record.next<bool>()) channel.allow_leftovers();
    ledgers_.push_back(&channel);
  }

  void add_lock(Fields record) {
    auto name = record.next<std::string>();
    const sim::Place place = record.place();
    const int number = record.next<int>();
    const auto initial = record.next<std::uint32_t>(), limit = record.next<std::uint32_t>();
    const int ledger = record.next<int>();
    const Lock::Ledger counts{ledger < 0 ? nullptr : ledgers_.at(ledger), record.next<bool>(),
                              record.next<std::uint32_t>()};
    Lock& lock = fabric_.locks.emplace_back(std::move(name), initial, limit, counts);
    if (counts.objects) fabric_.tiles_with_fifos.emplace(place.col, place.row);
    if (number >= 0) fabric_.numbered_locks[{place.col, place.row, number}] = &lock;
  }

  Lock* lock(std::int64_t number) { return number < 0 ? nullptr : &fabric_.locks.at(number); }

  void read_descriptor(Descriptor& made, const PackedDescriptor& packed) {
    made.array = packed.object < 0 ? nullptr : &fabric_.objects.at(packed.object);
    made.pattern = Pattern(packed.offset * packed.element, packed.element);
    for (int level = 3; level >= 0; --level) {
      made.pattern.repeat(packed.sizes[level], packed.strides[level] * packed.element);
    }
    made.pattern.truncate(packed.length * packed.element);
    if (std::ranges::max(packed.before) > 0 || std::ranges::max(packed.after) > 0) {
      made.padding.element_bytes = packed.element;
      for (int level = 0; level < 4; ++level) {
        made.padding.levels.push_back({packed.sizes[level], packed.strides[level] * packed.element,
                                       packed.before[level], packed.after[level]});
      }
    }
    made.iterations = packed.iterations;
    made.step = packed.step * packed.element;
    made.iteration = packed.iteration;
    made.acquire = {lock(packed.acquired), std::uint32_t(packed.acquire_value), packed.exact != 0};
    made.release = lock(packed.released);
    made.release_value = packed.release_value;
    made.header = packed.header;
    made.number = packed.number;
    made.site = fabric_.sites.at(packed.site);
    made.object_before = packed.object_before;
    made.object_bytes = packed.object_bytes;
  }

  void add_function(Fields record, nb::handle trampolines) {
    sim::Library& library = sim::Library::open(record.next<Path>().c_str());
    const sim::Library& calls = sim::Library::open(nb::cast<Path>(trampolines).c_str());
    const auto symbol = record.next<std::string>();
    const auto state = reinterpret_cast<decltype(&anytile_aie_core)>(symbol_in(library, "anytile_aie_core"));
    fabric_.functions.push_back({
        symbol_in(library, symbol),
        reinterpret_cast<decltype(Function::trampoline)>(symbol_in(calls, record.next<std::string>())),
        state,
        state(),
        &library,
        symbol,
    });
  }

  void read_script(Script& script, Fields record) {
    script.name = record.next<std::string>();
    script.code = unpack<Instruction>(record.next());
    script.registers = unpack<Word>(record.next());
    script.lists = unpack<std::int32_t>(record.next());
    for (const Instruction& instruction : script.code) {
      if (instruction.opcode == Opcode::give_lock || instruction.opcode == Opcode::set_lock) {
        fabric_.locks.at(instruction.a).expect(script);
      }
    }
  }

  template <typename T>
  void add_daemon(T& agent, sim::Place place) {
    agent.actor = &engine_.add_actor(
        agent.name.c_str(), place, [](void* self) { static_cast<T*>(self)->run(); }, &agent);
    agent.actor->set_daemon();
    agent.strand = agent.actor->strand;
  }

  void add_dma(Fields record) {
    auto name = record.next<std::string>(), subject = record.next<std::string>();
    const sim::Place place = record.place();
    const bool sends = record.next<bool>();
    Dma& dma = fabric_.dmas.emplace_back(std::move(name), std::move(subject), place, sends,
                                         record.next<int>(), sequence_);
    dma.outlet.interconnect = &interconnect_;
    if (sends) {
      add_daemon(dma, place);
    } else {
      dma.strand = &engine_.add_strand(dma.name.c_str(), place);
    }

    dma.pad_word = record.next<std::int64_t>();
    dma.when_stopped = record.next<std::string>();
    for (nb::handle task : record.next()) add_task(dma, Fields(task));
  }

  void add_task(Dma& dma, Fields record) {
    const auto first = record.next<std::size_t>(), count = record.next<std::size_t>();
    Task task{.chain = {}, .loops_to = record.next<int>(), .runs = record.next<std::int64_t>()};
    const std::span chain = std::span(fabric_.descriptors).subspan(first, count);
    // The fabric owns these, and outlives every task.
    for (Descriptor& each : chain) task.chain.emplace_back(std::shared_ptr<void>(), &each);
    for (std::size_t link = 0; link < count; ++link) {
      if (chain[link].number < 0) continue;
      const int next = link + 1 < count ? int(link) + 1 : task.loops_to;
      Slot& slot = sequence_.tiles.slots(dma.place).at(chain[link].number);
      slot.hold(task.chain[link], next < 0 ? -1 : chain[next].number);
      slot.is_loaded = true;
    }
    dma.start(task);
  }

  void add_core(Fields record) {
    Core& core = cores_.emplace_back(fabric_);
    read_script(core, Fields(record.next()));
    const sim::Place place = record.place();
    add_daemon(core, place);
    fabric_.tiles_with_code.emplace(place.col, place.row);
    core.outlet.interconnect = &interconnect_;
    core.inlet.agent().name = core.name;
    core.inlet.agent().strand = &engine_.add_strand(core.name.c_str(), place);
    for (const Instruction& instruction : core.code) {
      if (instruction.opcode == Opcode::call)
        core.actor->attach(*fabric_.functions.at(instruction.a).library);
    }
    for (nb::handle window : record.next()) {
      Fields each(window);
      core.add_window({each.next<std::size_t>(), each.next<std::size_t>(), lock(each.next<int>()),
                       lock(each.next<int>()), each.next<std::uint32_t>(), each.next<std::string>(),
                       each.next<std::size_t>()});
    }
  }

  void add_route(Fields record) {
    const int source = record.next<int>();
    Agent& sender = source < 0 ? static_cast<Agent&>(cores_.at(~source)) : fabric_.dmas.at(source);
    Outlet& outlet = source < 0 ? cores_.at(~source).outlet : fabric_.dmas.at(source).outlet;
    Outlet::Route& route = outlet.routes.emplace_back(Outlet::Route{record.next<int>(), {}});
    for (const auto& [number, keeps_header] : record.next<Pairs>()) {
      Sink& sink = number < 0 ? static_cast<Sink&>(cores_.at(~number).inlet) : fabric_.dmas.at(number);
      route.stops.push_back({&sink, keeps_header != 0});
      std::vector<Agent*>& senders = sink.agent().senders;
      if (std::ranges::find(senders, &sender) == senders.end()) senders.push_back(&sender);
    }
  }

  void add_cascade(Core& from, Core& to) {
    sim::Channel& words = engine_.add_channel(("the cascade to " + to.name).c_str(), to.actor->place(),
                                              Cascade::depth, Cascade::word_bytes, "word");
    words.connect(from.actor, to.actor);
    from.cascade_out = to.cascade_in = &cascades_.emplace_back(words);
  }

  // Where no flow says otherwise, a core's cascade leads south.
  void add_default_cascades() {
    std::map<std::pair<int, int>, Core*> users;
    for (Core& core : cores_) {
      const auto uses_cascade = [&](const Instruction& i) {
        return i.opcode == Opcode::call && fabric_.functions[i.a].library->find("anytile_aie_cascade");
      };
      const sim::Place place = core.actor->place();
      if (std::ranges::any_of(core.code, uses_cascade)) users[{place.col, place.row}] = &core;
    }
    for (const auto& [place, core] : users) {
      const auto south = users.find({place.first, place.second - 1});
      if (south != users.end() && !core->cascade_out && !south->second->cascade_in)
        add_cascade(*core, *south->second);
    }
  }

  sim::Engine& engine_ = sim::engine();
  timing::Interconnect interconnect_;
  bool is_checked_;
  std::vector<int> results_;
  Fabric fabric_;
  Sequence sequence_{fabric_};
  std::vector<Word> initial_registers_;
  std::vector<sim::Channel*> ledgers_;
  std::set<std::string> files_;
  std::deque<Core> cores_;
  std::deque<Cascade> cascades_;
};

nb::dict describe(const RegisterMap& map) {
  nb::dict fields, found;
  for (const BitField& each : map.fields)
    fields[each.name] = nb::make_tuple(each.word, each.shift, each.bits);
  found["fields"] = fields;
  found["descriptors"] = map.descriptors;
  found["channels"] = map.channels;
  return found;
}

}  // namespace
}  // namespace anytile::npu

NB_MODULE(_native, module) {
  using namespace anytile::npu;
  nb::class_<Array>(module, "Array")
      .def(nb::init<nb::handle>())
      .def("replace_sequence", &Array::replace_sequence)
      .def("launch", &Array::launch);
  module.def("register_map", [](int row) { return describe(RegisterMap::of_row(row)); });

  module.def("exports", [](const Path& library, const std::string& symbol) {
    return anytile::sim::Library::open(library.c_str()).find(symbol.c_str()) != nullptr;
  });

  nb::dict opcodes;
#define ANYTILE_NPU_EXPORT(name) opcodes[#name] = static_cast<int>(Opcode::name);
  ANYTILE_NPU_OPCODES(ANYTILE_NPU_EXPORT)
#undef ANYTILE_NPU_EXPORT
  module.attr("OPCODES") = opcodes;
}
