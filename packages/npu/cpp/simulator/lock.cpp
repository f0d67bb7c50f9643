#include "lock.hpp"

#include <algorithm>
#include <bit>

#include "tracking.hpp"

namespace anytile::npu {
namespace {

constexpr std::int64_t steps_a_release = 8;

std::string stall_name(const std::string& name, const Lock::Ledger& ledger) {
  if (!ledger.objects) return name;
  return ledger.objects->name() + std::string(ledger.counts_filled ? " empty" : " full");
}

}  // namespace

bool Agent::blame(Report& report) const {
  if (actor) report.peer(*actor);
  for (const Agent* sender : senders) sender->blame(report);
  return driver();
}

Lock::Lock(std::string name, std::uint32_t initial, std::uint32_t limit, Ledger ledger)
    : name(name),
      stall(stall_name(name, ledger)),
      ledger(ledger),
      limit_(limit),
      times_(std::bit_ceil(limit)),
      given_(initial) {}

sim::Cycles Lock::take(const Acquisition& wanted, const Agent& taker, sim::Site site) {
  if (wanted.exact) {
    if (sim::tracks_order) taker.strand->acquire(latest_);
    return last_change_;
  }
  if (wanted.value == 0) return 0;
  taken_ += wanted.value;
  holder_ = &taker;
  taken_at_ = site;
  const std::size_t last = (taken_ - 1) & (times_.size() - 1);
  const sim::Cycles time = times_[last];
  if (sim::tracks_order && !stamps_.empty()) taker.strand->acquire(stamps_[last]);
  if (!waiters_.empty()) changed();  // one may wait for the lower value
  return time;
}

void Lock::enlist(Agent& waiter) {
  if (std::ranges::find(waiters_, &waiter) == waiters_.end()) waiters_.push_back(&waiter);
}

void Lock::expect(Agent& releaser) {
  if (std::ranges::find(releasers, &releaser) == releasers.end()) releasers.push_back(&releaser);
}

bool Lock::release(std::int64_t amount, const Agent& by) {
  if (ledger.objects) {
    // This comes first, as it may let other actors run.
    unbooked_ += amount;
    const std::uint32_t objects = ledger.per_object == 1 ? unbooked_ : unbooked_ / ledger.per_object;
    unbooked_ -= objects * ledger.per_object;
    if (objects) ledger.counts_filled ? ledger.objects->push(objects) : ledger.objects->pop(objects);
  } else {
    sim::take_turn();
    sim::progress();
  }
  const std::int64_t wanted = value() + amount, reached = std::clamp<std::int64_t>(wanted, 0, limit_);
  store(reached, by);
  return reached == wanted;
}

void Lock::set(std::uint32_t wanted, const Agent& by) {
  sim::take_turn();
  store(wanted, by);
}

void Lock::store(std::uint32_t wanted, const Agent& by) {
  if (wanted == value()) return;
  last_change_ = std::max(last_change_, sim::current->now);
  holder_ = nullptr;
  if (wanted < value()) taken_ = given_ - wanted;
  if (allowance.lasts()) {
    by.strand->release_into(latest_);
    stamps_.resize(times_.size());
    for (auto unit = given_; unit < taken_ + wanted; ++unit) stamps_[unit & (times_.size() - 1)] = latest_;
    allowance.spend(steps_a_release);
  }
  while (value() < wanted) times_[given_++ & (times_.size() - 1)] = last_change_;
  if (!waiters_.empty()) changed();
}

// A waiter that still cannot go on enlists again, behind those that have not been tried yet.
void Lock::changed() {
  for (std::size_t left = waiters_.size(); left > 0 && !waiters_.empty(); --left) {
    Agent* waiter = waiters_.front();
    waiters_.erase(waiters_.begin());
    waiter->retry();
  }
}

std::string Lock::explain(const Acquisition& wanted, std::uint32_t held, Report& report) const {
  using std::to_string;
  bool can_change = false;
  std::string overdue;
  for (const Agent* releaser : releasers) {
    can_change |= releaser->blame(report);
    overdue += releaser->overdue(*this);
  }

  if (sim::Channel* fifo = ledger.objects) {
    report.channel(*fifo);
    const std::uint32_t count = held + (wanted.value + ledger.per_object - 1) / ledger.per_object;
    const std::string objects =
        to_string(count) + (count == 1 ? " object in " : " objects in ") + fifo->name();
    const std::string of_depth = " of " + to_string(fifo->depth());
    if (ledger.counts_filled) {
      return objects + ", which holds " + to_string(fifo->filled()) + of_depth +
             (can_change ? overdue : "; nothing fills it");
    }
    return "room for " + objects + ", which has " + to_string(fifo->room()) + of_depth + " free" +
           (can_change ? overdue : "; nothing empties it");
  }

  std::string text = name + (wanted.exact ? " to equal " : " to reach ") + to_string(wanted.value) +
                     ", and it is " + to_string(value());
  if (holder_) {
    text += "; " + holder_->name + " took it last";
    if (taken_at_.file) text += std::string(" (") + taken_at_.file + ":" + to_string(taken_at_.line) + ")";
  }
  if (can_change) return text;
  return text + (releasers.empty()
                     ? "; nothing releases it"
                     : "; " + releasers[0]->name + " would release it, but no flow leads there");
}

}  // namespace anytile::npu
