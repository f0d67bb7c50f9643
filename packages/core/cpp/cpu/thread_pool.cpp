// The caller works on its own job, and waits only for workers that have joined it. So a worker that is
// asleep, or has lost its core to another program, delays nothing.
#include "thread_pool.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>

#include "float_mode.hpp"
#include "watch.hpp"

namespace anytile::cpu {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Futex = std::atomic<std::uint32_t>;

constexpr auto spin_time = 200us;        // outlasts the Python between two launches
constexpr auto affinity_lifetime = 1ms;  // asking costs as much as a small launch
constexpr unsigned fan_out = 8;          // how many workers each thread wakes

void sleep_while(Futex& futex, std::uint32_t value, const timespec* at_most = nullptr) {
  syscall(SYS_futex, &futex, FUTEX_WAIT_PRIVATE, value, at_most, nullptr, 0);
}

void wake(Futex& futex) { syscall(SYS_futex, &futex, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0); }

// Polls for `spin_time` at most, and calls `between` every few microseconds.
bool spin_until(auto ready, auto between) {
  const auto deadline = Clock::now() + spin_time;
  do {
    for (int poll = 0; poll < 128; ++poll) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#else
      asm volatile("isb");
#endif
    }
    between();
  } while (Clock::now() < deadline);
  return false;
}

struct Affinity {
  cpu_set_t cores[8] = {};  // as many as Linux allows
  unsigned count = 1;
  Clock::time_point expires;

  static const Affinity& of_caller(bool has_changed = false) {
    thread_local Affinity known;
    if (const auto now = Clock::now(); has_changed || now >= known.expires) {
      sched_getaffinity(0, sizeof known.cores, known.cores);
      known.count =
          std::clamp<unsigned>(CPU_COUNT_S(sizeof known.cores, known.cores), 1, ThreadPool::most_threads);
      known.expires = now + affinity_lifetime;
    }
    return known;
  }
};

class Crew {
 public:
  // The crew is never destroyed, as its threads may outlive static destructors. A forked child has none of
  // them, and starts another.
  static Crew& instance() { return *instance_; }

  // False if another job has the workers.
  bool try_run(const ThreadPool& pool, unsigned threads, Size count, Pool::Task task, const void* context,
               bool backwards) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    follow(Affinity::of_caller());
    hire(threads);
    job_ = {&pool, task, context, std::min(threads, size_), backwards};
    for (unsigned seat = 0; seat < job_.team; ++seat) {
      Member& member = members_[seat];
      member.begin = count * seat / job_.team;
      member.end = count * (seat + 1) / job_.team;
      member.next.store(member.begin, std::memory_order_relaxed);
    }
    joined_.store(0, std::memory_order_release);
    work(0);
    close();
    taken_.store(false, std::memory_order_release);
    return true;
  }

 private:
  enum Signal : std::uint32_t { idle, asleep, called };
  static constexpr std::uint32_t closed = 1u << 31, awaited = 1u << 30;

  // Seat 0 is the caller's.
  struct Member {
    alignas(64) Futex signal = idle;
    pthread_t thread;
    alignas(64) std::atomic<Size> next;  // of the member's own share of the tasks
    Size begin, end;
  };

  struct Job {
    const ThreadPool* pool;
    Pool::Task task;
    const void* context;
    unsigned team;
    bool backwards;
  };

  void follow(const Affinity& affinity) {
    if (std::memcmp(affinity.cores, affinity_.cores, sizeof affinity.cores) == 0) return;
    affinity_ = affinity;
    for (unsigned seat = 1; seat < size_; ++seat) confine(seat);
  }

  void confine(unsigned seat) {
    pthread_setaffinity_np(members_[seat].thread, sizeof affinity_.cores, affinity_.cores);
  }

  // Where the system refuses more threads, those that it gave do the work.
  void hire(unsigned threads) {
    if (size_ >= threads) return;
    sigset_t all, previous;  // signals are for Python's threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const auto start = [](void* member) -> void* {
      instance().serve(static_cast<Member*>(member) - instance().members_);
    };
    for (; size_ < threads && pthread_create(&members_[size_].thread, nullptr, start, &members_[size_]) == 0;
         ++size_) {
      pthread_setname_np(members_[size_].thread, "anytile-pool");
      confine(size_);
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  [[noreturn]] void serve(unsigned seat) {
    const StandardFloatMode mode;
    Futex& signal = members_[seat].signal;
    for (;;) {
      // Yielding matters on a busy machine, where the caller may be waiting for this very core.
      spin_until([&] { return signal.load(std::memory_order_relaxed) == called; }, sched_yield);
      if (std::uint32_t expected = idle; signal.compare_exchange_strong(expected, asleep)) {
        while (signal.load() == asleep) sleep_while(signal, asleep);
      }
      signal.store(idle);
      if (!join()) continue;
      if (seat < job_.team) work(seat);
      if (joined_.fetch_sub(1, std::memory_order_release) == (closed | awaited | 1)) wake(joined_);
    }
  }

  bool join() {
    std::uint32_t state = joined_.load();
    while (!(state & closed)) {
      if (joined_.compare_exchange_weak(state, state + 1)) return true;
    }
    return false;
  }

  // A member's own share comes first, since a like job before it left that data in its cache.
  void work(unsigned seat) {
    const Job job = job_;
    for (unsigned other = seat * fan_out + 1; other <= (seat + 1) * fan_out && other < job.team; ++other) {
      if (members_[other].signal.exchange(called) == asleep) wake(members_[other].signal);
    }
    for (unsigned step = 0; step < job.team; ++step) {
      Member& owner = members_[(seat + step) % job.team];
      while (owner.next.load(std::memory_order_relaxed) < owner.end) {
        const Size index = owner.next.fetch_add(1, std::memory_order_relaxed);
        if (index >= owner.end) break;
        if (job.pool->stopped()) return;
        job.task(job.context, job.backwards ? owner.begin + owner.end - 1 - index : index);
      }
    }
  }

  void close() {
    if (joined_.fetch_or(closed) == 0 || spin_until([&] { return joined_.load() == closed; }, [] {})) return;
    joined_.fetch_or(awaited);
    constexpr timespec tick{0, 50'000'000};
    for (std::uint32_t state; (state = joined_.load()) != (closed | awaited);) {
      sleep_while(joined_, state, &tick);
      job_.pool->stopped();  // only the caller can notice, and the workers' last tasks may be long
    }
  }

  static Crew* instance_;

  std::atomic<bool> taken_ = false;
  unsigned size_ = 1;
  Affinity affinity_;
  alignas(64) Futex joined_ = closed;  // the number of workers in the job, and the two flags
  Job job_{};
  Member members_[ThreadPool::most_threads];
};

Crew* Crew::instance_ = [] {
  pthread_atfork(nullptr, nullptr, [] { instance_ = new Crew; });
  return new Crew;
}();

}  // namespace

void ThreadPool::follow_affinity() { Affinity::of_caller(true); }

unsigned ThreadPool::threads() const { return threads_ ? threads_ : Affinity::of_caller().count; }

void ThreadPool::run(Size count, Task task, const void* context) const {
  const StandardFloatMode mode;
  if (count == 1) return task(context, 0);
  // Jobs alternate in direction. One often reads what the last wrote, whose end is what the cache still
  // holds.
  thread_local bool went_backwards = true;
  const bool backwards = went_backwards = !went_backwards;
  const unsigned team = std::min<Size>(threads(), count);
  if (team > 1 && Crew::instance().try_run(*this, team, count, task, context, backwards)) return;
  for (Size index = 0; index < count && !stopped(); ++index) {
    task(context, backwards ? count - 1 - index : index);
  }
}

bool ThreadPool::stopped() const { return watch_ && watch_->stopped(); }

}  // namespace anytile::cpu
