#include "stream_driver.hpp"

#include <algorithm>
#include <anytile/sim.hpp>
#include <cstring>
#include <random>

namespace anytile::fpga {
namespace {

using anytile_rtl::Model;
using Chunks = std::vector<std::uint32_t>;

constexpr std::size_t max_spans = 10'000;
constexpr int cycles_between_heartbeats = 256;
constexpr int cycles_watched_after_the_end = 16;
constexpr int padding = 0xFF;  // a NaN, which spoils any result that it leaks into

class Watch {
 public:
  Watch(std::string name, bool tracing) : name_(std::move(name)), tracing_(tracing) {}

  void sample(std::int64_t cycle, std::uint32_t value) {
    seen_.last = value;
    if (!value) return;
    ++seen_.cycles;
    seen_.highest = std::max(seen_.highest, value);
    if (!tracing_) return;
    auto& spans = seen_.spans;
    if (!spans.empty() && spans.back().second == cycle) {
      ++spans.back().second;
    } else if (spans.size() < max_spans) {
      spans.emplace_back(cycle, cycle + 1);
    }
  }

  const std::string& name() const { return name_; }
  const Activity& seen() const { return seen_; }

 private:
  std::string name_;
  bool tracing_;
  Activity seen_;
};

// Pauses come in spells of varying density, so that FIFOs get to run both full and empty.
class Pauses {
 public:
  explicit Pauses(std::optional<std::uint64_t> seed, std::uint32_t port) : enabled_(seed.has_value()) {
    std::seed_seq sequence{std::uint32_t(seed.value_or(0)), std::uint32_t(seed.value_or(0) >> 32), port};
    random_.seed(sequence);
  }

  bool next() {
    if (!enabled_) return false;
    if (random_() % 64 == 0) eighths_ = random_() % 2 ? 0 : random_() % 8;
    return random_() % 8 < eighths_;
  }

 private:
  bool enabled_;
  std::minstd_rand random_;
  unsigned eighths_ = 4;
};

// The wires of one port, and how far its walk over memory has come.
class Endpoint {
 public:
  Endpoint(Model& model, const Port& port, const Job& job, std::uint32_t number)
      : watch(port.name, job.tracing),
        port_(port),
        pauses_(job.stall_seed, number),
        data_(model.find((port.name + "_tdata").c_str())),
        keep_(model.find((port.name + "_tkeep").c_str())),
        last_(model.find((port.name + "_tlast").c_str())),
        valid_(model.find((port.name + "_tvalid").c_str())),
        ready_(model.find((port.name + "_tready").c_str())),
        down_(port.axes.end()[-2]),
        across_(port.axes.back()),
        word_bytes_(down_.step * across_.step * port.element_bytes),
        wanted_keep_((word_bytes_ + 31) / 32),
        index_(port.axes.size()) {}

  bool finished() const { return finished_; }

  Watch watch;

 protected:
  bool ends_packet() const { return index_.back() + across_.step >= across_.size; }

  // Calls `move(byte in the word, element in memory)` for each element, and works out `wanted_keep_`.
  template <class Move>
  void for_each_element(Move move) {
    const std::int64_t rows = std::min(down_.step, down_.size - index_.end()[-2]);
    const std::int64_t columns = std::min(across_.step, across_.size - index_.back());
    const int bytes = port_.element_bytes;
    for (auto& chunk : wanted_keep_) chunk = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) {
        const std::int64_t place = (row * across_.step + column) * bytes;
        const std::int64_t element = offset_ + row * down_.stride + column * across_.stride;
        move(place, reinterpret_cast<char*>(port_.address) + element * bytes);
        wanted_keep_[place / 32] |= ((1u << bytes) - 1) << place % 32;
      }
    }
  }

  void copy_element(void* to, const void* from) const {
    port_.element_bytes == 2 ? std::memcpy(to, from, 2) : std::memcpy(to, from, 4);
  }

  void advance() {
    for (std::size_t n = index_.size(); n--;) {
      const Axis& axis = port_.axes[n];
      index_[n] += axis.step;
      offset_ += axis.step * axis.stride;
      if (index_[n] < axis.size) return;
      offset_ -= index_[n] * axis.stride;
      index_[n] = 0;
    }
    finished_ = true;
  }

  char* data_bytes() { return reinterpret_cast<char*>(data_); }

  const Port& port_;
  Pauses pauses_;
  std::uint32_t *data_, *keep_, *last_, *valid_, *ready_;
  Axis down_, across_;
  std::size_t word_bytes_;
  Chunks wanted_keep_;

 private:
  std::vector<std::int64_t> index_;
  std::int64_t offset_ = 0;
  bool finished_ = false;
};

class Source : public Endpoint {
 public:
  using Endpoint::Endpoint;

  void offer() {
    if (waiting_) return;
    std::memset(data_, padding, word_bytes_);
    *valid_ = waiting_ = !finished() && !pauses_.next();
    if (!waiting_) return;
    for_each_element([&](auto place, const char* element) { copy_element(data_bytes() + place, element); });
    std::ranges::copy(wanted_keep_, keep_);
    *last_ = ends_packet();
  }

  bool transfer() {
    if (!waiting_ || !*ready_) return false;
    waiting_ = false;
    advance();
    return true;
  }

 private:
  bool waiting_ = false;
};

class Sink : public Endpoint {
 public:
  using Endpoint::Endpoint;

  void offer() { *ready_ = !pauses_.next(); }

  bool transfer(std::string& violation) {
    const auto broke = [&](const std::string& rule) {
      violation = port_.name + " " + rule + ", at word " + std::to_string(watch.seen().cycles + 1);
      return false;
    };
    if (!held_.empty() && !*valid_) return broke("lowered tvalid before tready was high");
    if (!*valid_) return false;
    if (finished()) return broke("sent more words than its result has");
    if (!held_.empty() && std::memcmp(held_.data(), data_, word_bytes_) != 0)
      return broke("changed tdata while it waited for tready");
    if (!*ready_) {
      held_.assign(data_bytes(), word_bytes_);
      return false;
    }
    held_.clear();
    if (bool(*last_) != ends_packet())
      return broke(*last_ ? "raised tlast before the end of a row"
                          : "did not raise tlast at the end of a row");
    for_each_element([&](auto place, char* element) { copy_element(element, data_bytes() + place); });
    if (!std::equal(wanted_keep_.begin(), wanted_keep_.end(), keep_))
      return broke("did not mark exactly the row's bytes in tkeep");
    advance();
    return true;
  }

 private:
  std::string held_;  // the word on offer, if it has been refused
};

class Driver {
 public:
  Driver(Model& model, const Job& job) : model_(model), job_(job) {
    std::uint32_t number = 0;
    for (const Port& port : job.inputs) sources_.emplace_back(model, port, job, number++);
    for (const Port& port : job.outputs) sinks_.emplace_back(model, port, job, number++);
    for (const auto& [name, value] : job.scalars) *model.find(name.c_str()) = value;
    for (const std::string& name : job.probes) {
      if (const std::uint32_t* wire = model.find(name.c_str()))
        probes_.emplace_back(wire, Watch(name, job.tracing));
    }
  }

  Outcome run() {
    reset();
    std::int64_t cycle = 0;
    for (; !finished() && !outcome_.stalled && outcome_.violation.empty(); ++cycle) {
      if (clock(cycle)) outcome_.cycles = cycle + 1;
      outcome_.stalled = cycle - outcome_.cycles > job_.patience;
      if (cycle % cycles_between_heartbeats == 0) sim::progress();
    }
    for (const Source& source : sources_) record(source.watch);
    for (const Sink& sink : sinks_) record(sink.watch);
    for (const auto& [wire, watch] : probes_) record(watch);
    for (int extra = 0; extra < cycles_watched_after_the_end && finished() && outcome_.violation.empty();
         ++extra)
      clock(cycle + extra);
    return outcome_;
  }

 private:
  void reset() {
    std::uint32_t& reset = *model_.find("rst");
    reset = 1;
    model_.settle();
    model_.tick();
    reset = 0;
  }

  bool finished() const {
    return std::ranges::all_of(sinks_, &Sink::finished) && std::ranges::all_of(sources_, &Source::finished);
  }

  // Returns whether any word crossed a port.
  bool clock(std::int64_t cycle) {
    for (Source& source : sources_) source.offer();
    for (Sink& sink : sinks_) sink.offer();
    model_.settle();
    bool any = false;
    const auto count = [&](Watch& watch, bool crossed) {
      watch.sample(cycle, crossed);
      any |= crossed;
    };
    for (Source& source : sources_) count(source.watch, source.transfer());
    for (Sink& sink : sinks_) count(sink.watch, sink.transfer(outcome_.violation));
    for (auto& [wire, watch] : probes_) watch.sample(cycle, *wire);
    model_.tick();
    return any;
  }

  void record(const Watch& watch) { outcome_.activity.emplace_back(watch.name(), watch.seen()); }

  Model& model_;
  const Job& job_;
  std::vector<Source> sources_;
  std::vector<Sink> sinks_;
  std::vector<std::pair<const std::uint32_t*, Watch>> probes_;
  Outcome outcome_;
};

}  // namespace

Outcome drive(Model& model, const Job& job) { return Driver(model, job).run(); }

}  // namespace anytile::fpga
