// The worker's handle on the engine. Records go to Python as tuples, in the order of the fields of the
// classes in anytile/_sim/outcome.py.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <unordered_map>

#include "../engine/state.hpp"
#include "../engine/supervision.hpp"

namespace nb = nanobind;
namespace sim = anytile::sim;

namespace {

// Kernels format what they like into messages, so it may not be UTF-8.
nb::object text(const std::string& bytes) {
  return nb::bytes(bytes.data(), bytes.size()).attr("decode")("utf-8", "replace");
}

nb::object place(sim::Place where) {
  return where.col < 0 ? nb::object(nb::none()) : nb::object(nb::make_tuple(where.col, where.row));
}

nb::object site(sim::Site line) {
  if (!line.file) return nb::none();
  return line.line > 0 ? nb::str("{}:{}").format(text(line.file), line.line) : text(line.file);
}

struct Explanation final : sim::Obstacle::Report {
  void wish(const char* words) override { text = words; }
  void peer(sim::Actor& actor) override { peers.push_back(static_cast<sim::ActorState*>(&actor)); }
  void channel(sim::Channel& channel) override { counts = static_cast<sim::ChannelState*>(&channel); }

  std::string text;
  std::vector<sim::ActorState*> peers;
  sim::ChannelState* counts = nullptr;
};

class Recorder {
 public:
  explicit Recorder(const sim::EngineState& engine) : engine_(engine) {
    for (const auto& actor : engine.actors) actors_.emplace(&actor, actors_.size());
    for (const auto& channel : engine.channels) channels_.emplace(&channel, channels_.size());
  }

  nb::tuple record() {
    nb::list actors, channels, links, warnings, reasons;
    for (const auto& actor : engine_.actors) {
      actors.append(nb::make_tuple(text(actor.label), place(actor.where), since_start(actor.now),
                                   actor.stalled, actor.done, actor.daemon, site(actor.site),
                                   wait(actor.wait), stalls(actor), since_start(actor.traced_until),
                                   waits(actor), marks(actor), actor.arithmetic));
    }
    for (const auto& channel : engine_.channels) {
      channels.append(nb::make_tuple(
          text(channel.label), place(channel.where), channel.depth(), channel.slot_bytes, channel.unit,
          channel.pushed() - channel.popped_earlier, channel.popped() - channel.popped_earlier,
          channel.preloaded, std::max(channel.high_water, channel.filled()), index(channel.producer),
          index(channel.consumer), channel.reports_leftovers,
          channel.reserved > channel.pushed() ? site(channel.reserve_site) : nb::none(),
          channel.awaited > channel.popped() ? site(channel.wait_site) : nb::none()));
    }
    for (const auto& link : engine_.links) {
      links.append(nb::make_tuple(link.label, link.bytes_per_cycle, link.bytes));
    }
    for (const auto& warning : engine_.warnings) warnings.append(text(warning));
    for (const char* reason : reasons_) reasons.append(text(reason));
    nb::object fault = nb::none();
    if (const auto& found = engine_.fault) {
      fault = nb::make_tuple(index(found->actor), site(found->site), text(found->message));
    }
    return nb::make_tuple(actors, channels, links, warnings, reasons, fault);
  }

 private:
  std::optional<sim::Cycles> since_start(std::optional<sim::Cycles> time) const {
    return time ? std::optional(*time - engine_.origin) : std::nullopt;
  }

  std::optional<std::size_t> index(const sim::ActorState* actor) const {
    return actor ? std::optional(actors_.at(actor)) : std::nullopt;
  }

  nb::object wait(const sim::Wait& wait) const {
    static constexpr const char* kinds[] = {nullptr, "filled", "room", "equal", "at_least", "polling"};
    if (wait.kind == sim::Wait::nothing) return nb::none();
    nb::list peers;
    if (wait.obstacle) {
      Explanation said;
      wait.obstacle->explain(said);
      for (const auto* peer : said.peers) peers.append(index(peer));
      return nb::make_tuple("suspended", text(said.text), 0, 0, peers,
                            said.counts ? std::optional(channels_.at(said.counts)) : std::nullopt);
    }
    if (const auto* channel = wait.channel) {
      const bool consumes = wait.kind == sim::Wait::filled;
      if (const auto* peer = consumes ? channel->producer : channel->consumer) peers.append(index(peer));
      return nb::make_tuple(kinds[wait.kind], text(channel->label), wait.wanted,
                            consumes ? channel->filled() : channel->room(), peers, channels_.at(channel));
    }
    if (const auto* semaphore = wait.semaphore) {
      for (const auto* peer : semaphore->signallers) peers.append(index(peer));
      return nb::make_tuple(kinds[wait.kind], text(semaphore->label), wait.wanted,
                            std::uint32_t{*semaphore->word}, peers, nb::none());
    }
    return nb::make_tuple(kinds[wait.kind], "", 0, 0, peers, nb::none());
  }

  // Rows of start, end and reason, as 64-bit words.
  nb::bytes stalls(const sim::ActorState& actor) {
    std::vector<std::uint64_t> rows;
    for (const sim::Stall& stall : actor.stalls) {
      const auto [entry, added] = reason_indices_.emplace(stall.why, reasons_.size());
      if (added) reasons_.push_back(stall.why);
      rows.insert(rows.end(), {stall.start - engine_.origin, stall.end - engine_.origin, entry->second});
    }
    return nb::bytes(rows.data(), rows.size() * sizeof(std::uint64_t));
  }

  static nb::list waits(const sim::ActorState& actor) {
    nb::list rows;
    for (const auto& [why, cycles] : actor.waits) rows.append(nb::make_tuple(text(why), cycles));
    return rows;
  }

  nb::list marks(const sim::ActorState& actor) const {
    nb::list rows;
    for (const auto& [start, end, name] : actor.marks) {
      rows.append(nb::make_tuple(text(name), since_start(start),
                                 since_start(end == sim::Mark::open ? actor.now : end)));
    }
    return rows;
  }

  const sim::EngineState& engine_;
  std::unordered_map<const void*, std::size_t> actors_, channels_, reason_indices_;
  std::vector<const char*> reasons_;
};

bool has_notes(const sim::EngineState& engine) {
  return !engine.warnings.empty() || std::ranges::any_of(engine.channels, [](const auto& channel) {
    return channel.reports_leftovers && channel.filled() > channel.preloaded;
  });
}

nb::object set_up(const nb::callable& build) {
  const sim::SettingUp setting_up;
  return build();
}

// Under a debugger, a function that gives, for the records of a failed run, an actor's index and a message.
nb::handle choose_stop;

void stop_debugger(sim::EngineState& engine) {
  const nb::object stop = choose_stop(Recorder(engine).record());
  const auto actor = nb::cast<std::optional<std::size_t>>(stop[0]);
  engine.visit(actor ? &engine.actors[*actor] : nullptr, nb::cast<nb::bytes>(stop[1]).c_str());
}

nb::tuple finish(sim::EngineState& engine) {
  const bool finished = engine.run();
  std::fflush(stdout);
  if (!finished && choose_stop) stop_debugger(engine);
  // Recording hundreds of actors would be a good part of a plain launch.
  const bool is_plain = finished && !sim::is_timed && !has_notes(engine);
  return nb::make_tuple(finished, is_plain ? nb::tuple() : Recorder(engine).record());
}

nb::tuple run(nb::callable build, std::optional<std::uint64_t> schedule_seed, bool timed) {
  nb::object kept;
  sim::EngineState engine(schedule_seed, timed);
  kept = set_up(build);
  return finish(engine);
}

struct Session {
  nb::object state, last_launch;  // they outlive the engine, whose actors may point into them
  sim::EngineState engine;

  Session(const nb::callable& configure, std::optional<std::uint64_t> seed) : engine(seed, false) {
    state = set_up(configure);
    engine.make_resident();
  }

  nb::tuple launch(const nb::callable& build, bool timed) {
    engine.begin_launch(timed);
    last_launch = set_up(build);
    return finish(engine);
  }
};

}  // namespace

void bind_engine(nb::module_& module) {
  module.def("run_engine", run, nb::arg("build"), nb::arg("schedule_seed").none(), nb::arg("timed"));
  nb::class_<Session>(module, "Session")
      .def(nb::init<nb::callable, std::optional<std::uint64_t>>(), nb::arg("configure"),
           nb::arg("seed").none())
      .def_ro("state", &Session::state)
      .def("launch", &Session::launch)
      .def("set_aside", [](Session& session) { session.engine.set_aside(); })
      .def("take_up", [](Session& session) { session.engine.take_up(); });
  module.def("set_checks_all", [](bool all) { sim::checks_all = all; });
  module.def("progress", sim::progress);
  module.def("report_to", [](std::uintptr_t page, std::size_t bytes) {
    sim::report_to(reinterpret_cast<std::byte*>(page), bytes);
  });
  module.def("supervise", sim::supervise);
  module.def("supervise_for_debugger", [](const std::vector<nb::bytes>& restart, nb::callable choose) {
    std::vector<std::string> command;
    for (const nb::bytes& word : restart) command.emplace_back(word.c_str());
    sim::supervise_and_restart(command);
    choose_stop = choose.release();
  });
}
