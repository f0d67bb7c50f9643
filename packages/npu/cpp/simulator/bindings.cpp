// Fills core's engine from an image of a design. _simulator/image.py defines the fields.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>
#include <utility>

#include "script.hpp"

namespace nb = nanobind;

namespace anytile::npu {
namespace {

using Path = std::filesystem::path;  // which may hold bytes that are not UTF-8
using Pairs = std::vector<std::pair<std::int64_t, std::int64_t>>;

template <typename T>
T field(nb::handle record, const char* name) {
  return nb::cast<T>(record.attr(name));
}

std::string name_of(nb::handle record) { return field<std::string>(record, "name"); }

sim::Place place_of(nb::handle record) {
  const auto [col, row] = field<std::pair<int, int>>(record, "place");
  return {col, row};
}

template <typename T>
std::vector<T> unpack(nb::handle record, const char* name) {
  const auto bytes = field<nb::bytes>(record, name);
  std::vector<T> items(bytes.size() / sizeof(T));
  std::memcpy(static_cast<void*>(items.data()), bytes.data(), bytes.size());
  return items;
}

void* symbol_in(const sim::Library& library, const std::string& symbol) {
  if (void* address = library.find(symbol.c_str())) return address;
  throw std::runtime_error("a compiled kernel has no symbol " + symbol);
}

class Launch {
 public:
  // An argument is the address and size of an array, or a scalar and -1.
  Launch(nb::handle image, const Pairs& arguments) {
    dram_ = &engine_.add_link("DRAM", field<double>(image, "dram_bytes_per_cycle"));
    for (nb::handle site : image.attr("sites")) {
      files_.push_back(nb::cast<Path>(site[0]).string());
      fabric_.sites.push_back(
          {files_.back().empty() ? nullptr : files_.back().c_str(), nb::cast<int>(site[1])});
    }
    for (const auto& [value, bytes] : arguments) {
      fabric_.objects.push_back(
          {"argument " + std::to_string(fabric_.objects.size() + 1) + " of the sequence",
           reinterpret_cast<std::byte*>(value), bytes});
    }
    for (nb::handle buffer : image.attr("buffers")) {
      add_object(name_of(buffer), field<std::int64_t>(buffer, "nbytes"), buffer.attr("initial")).misaligned =
          field<bool>(buffer, "misaligned");
    }
    for (nb::handle pool : image.attr("pools")) add_pool(pool);
    for (nb::handle lock : image.attr("locks")) add_lock(lock);
    for (nb::handle function : image.attr("functions")) add_function(function, image);

    // The sequence goes first, so that the run-time parameters which it writes at once are there to be read.
    sequence_ =
        &add_script(image.attr("sequence"), [](void* launch) { static_cast<Launch*>(launch)->host(); }, this);
    for (std::size_t index = 0; index < arguments.size(); ++index) {
      if (arguments[index].second < 0) scripts_[0].registers[index].integer = arguments[index].first;
    }
    for (nb::handle shim : image.attr("shims")) {
      fabric_.shims.emplace_back(name_of(shim), place_of(shim), field<bool>(shim, "fills"));
    }
    for (nb::handle stream : image.attr("streams")) add_stream(stream);
    for (nb::handle core : image.attr("cores")) {
      add_script(core, [](void* script) { static_cast<Script*>(script)->run(); }).set_daemon();
    }
  }

 private:
  void host() {
    scripts_[0].run();
    scripts_[0].finish_launch();
    for (const Stream& stream : streams_) stream.finish_launch();
    // What a core still holds, such as weights or the last rows of a window, was meant to stay.
    for (const Script& script : scripts_) {
      for (const Port& port : script.ports) {
        if (!port.produces && std::cmp_less_equal(port.channel().filled(), port.held)) {
          port.channel().allow_leftovers();
        }
      }
    }
  }

  Object& add_object(std::string name, std::int64_t bytes, nb::handle initial) {
    sim::Block& block = engine_.add_block(name.c_str(), bytes);
    if (!initial.is_none()) std::memcpy(block.data, nb::bytes(initial).data(), bytes);
    return fabric_.objects.emplace_back(Object{std::move(name), block.data, bytes, &block});
  }

  void add_pool(nb::handle record) {
    const auto initial = field<nb::tuple>(record, "initial");
    Pool& pool = fabric_.pools.emplace_back(Pool{.first = fabric_.objects.size(),
                                                 .depth = field<std::size_t>(record, "depth"),
                                                 .preloaded = initial.size(),
                                                 .synchronized = field<bool>(record, "synchronized"),
                                                 .segments = {}});
    const std::string name = name_of(record);
    const auto bytes = field<std::int64_t>(record, "nbytes");
    for (std::size_t index = 0; index < pool.depth; ++index) {
      add_object("an object of " + name, bytes, index < initial.size() ? initial[index] : nb::none());
    }
    for (const auto index : field<std::vector<std::size_t>>(record, "misaligned")) {
      fabric_.objects.at(pool.first + index).misaligned = true;
    }
    for (nb::handle segment : record.attr("segments")) {
      sim::Channel& channel = engine_.add_channel(name_of(segment).c_str(), place_of(record), pool.depth,
                                                  field<std::size_t>(segment, "nbytes"), "object");
      channel.preload(pool.preloaded);
      if (field<bool>(record, "runs_ahead")) channel.allow_leftovers();
      pool.segments.push_back(&channel);
    }
  }

  void add_lock(nb::handle record) {
    Lock& lock = fabric_.locks.emplace_back(Lock{name_of(record), field<std::uint32_t>(record, "initial")});
    lock.semaphore = &engine_.add_semaphore(name_of(record).c_str(), place_of(record), &lock.value);
  }

  void add_function(nb::handle record, nb::handle image) {
    sim::Library& library = sim::Library::open(field<Path>(record, "library").c_str());
    const sim::Library& trampolines = sim::Library::open(field<Path>(image, "trampolines").c_str());
    fabric_.functions.push_back({
        symbol_in(library, field<std::string>(record, "symbol")),
        reinterpret_cast<decltype(Function::trampoline)>(
            symbol_in(trampolines, field<std::string>(record, "trampoline"))),
        reinterpret_cast<decltype(&anytile_aie_core)>(symbol_in(library, "anytile_aie_core"))(),
        &library,
    });
  }

  sim::Actor& add_script(nb::handle record, void (*body)(void*), void* context = nullptr) {
    Script& script = scripts_.emplace_back(fabric_);
    script.code = unpack<Instruction>(record, "code");
    script.registers = unpack<Word>(record, "registers");
    script.lists = unpack<std::int32_t>(record, "lists");
    sim::Actor& actor =
        engine_.add_actor(name_of(record).c_str(), place_of(record), body, context ? context : &script);
    for (const auto& [number, produces] : field<std::vector<std::pair<std::size_t, bool>>>(record, "ports")) {
      const Pool& pool = fabric_.pools.at(number);
      const Port& port =
          script.ports.emplace_back(Port{&pool, produces, produces ? pool.preloaded % pool.depth : 0});
      port.channel().connect(produces ? &actor : nullptr, produces ? nullptr : &actor);
    }
    for (const Instruction& instruction : script.code) {
      const Opcode opcode = instruction.opcode;
      if (opcode == Opcode::call) actor.attach(*fabric_.functions.at(instruction.a).library);
      if (opcode == Opcode::give_lock || opcode == Opcode::set_lock)
        fabric_.locks.at(instruction.a).semaphore->expect(actor);
    }
    return actor;
  }

  void add_stream(nb::handle record) {
    Stream& stream = streams_.emplace_back();
    sim::Actor& actor = engine_.add_actor(
        name_of(record).c_str(), place_of(record), [](void* self) { static_cast<Stream*>(self)->run(); },
        &stream);
    actor.set_daemon();
    stream.dram = dram_;
    stream.source = endpoint(record.attr("source"), actor, true);
    stream.source.repeats = field<std::int64_t>(record, "repeats");
    stream.source.replays = field<std::int64_t>(record, "replays");
    for (nb::handle sink : record.attr("sinks")) stream.sinks.push_back(endpoint(sink, actor, false));
  }

  Endpoint endpoint(nb::handle record, sim::Actor& actor, bool sends) {
    Endpoint end;
    if (nb::isinstance<nb::int_>(record)) {
      end.shim = &fabric_.shims.at(nb::cast<std::size_t>(record));
      end.shim->connect(actor, *sequence_);
      return end;
    }
    const Pool& pool = fabric_.pools.at(field<std::size_t>(record, "pool"));
    const auto element = field<std::int64_t>(record, "itemsize");
    const auto padding = field<Pairs>(record, "padding");
    end.ring = std::span(fabric_.objects).subspan(pool.first, pool.depth);
    if ((end.rounds = field<std::int64_t>(record, "rounds")) >= 0) {
      static const std::uint32_t none = 0;
      const std::string name = std::string("the rounds left of the iter_count of ") + actor.name();
      end.stopped = &engine_.add_semaphore(name.c_str(), actor.place(), &none);
    }
    for (nb::handle part : record.attr("parts")) {
      const auto dims = field<Pairs>(part, "dims");
      Pattern pattern(field<std::int64_t>(part, "offset") * element, element);
      for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim)
        pattern.repeat(dim->first, dim->second * element);
      sim::Channel* segment = pool.segments.at(field<std::size_t>(part, "segment"));
      segment->connect(sends ? nullptr : &actor, sends ? &actor : nullptr);
      end.parts.push_back({segment, pattern});
      if (padding.empty()) continue;
      end.padding = Padding{{}, element, field<std::int32_t>(record, "pad_word")};
      for (std::size_t level = 0; level < dims.size(); ++level) {
        const auto [before, after] = padding.at(level);
        end.padding->levels.push_back({dims[level].first, dims[level].second * element, before, after});
      }
    }
    return end;
  }

  sim::Engine& engine_ = sim::engine();
  sim::Link* dram_;
  sim::Actor* sequence_;
  Fabric fabric_;
  std::deque<std::string> files_;
  std::deque<Script> scripts_;
  std::deque<Stream> streams_;
};

}  // namespace
}  // namespace anytile::npu

NB_MODULE(_native, module) {
  using namespace anytile::npu;
  nb::class_<Launch>(module, "Launch").def(nb::init<nb::handle, const Pairs&>());

  module.def("exports", [](const Path& library, const std::string& symbol) {
    return anytile::sim::Library::open(library.c_str()).find(symbol.c_str()) != nullptr;
  });

  nb::dict opcodes;
#define ANYTILE_NPU_EXPORT(name) opcodes[#name] = static_cast<int>(Opcode::name);
  ANYTILE_NPU_OPCODES(ANYTILE_NPU_EXPORT)
#undef ANYTILE_NPU_EXPORT
  module.attr("OPCODES") = opcodes;
}
