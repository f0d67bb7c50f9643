// The host's thread pool, as compiled code sees it. It includes nothing and needs no linking:
// `anytile.cpu._native.default_pool()` gives the address of a Pool that lasts as long as the process.
#pragma once

namespace anytile {

using Size = decltype(sizeof 0);

class Pool {
 public:
  using Task = void (*)(const void* context, Size index);

  // How many threads may share a job, the caller's included. It follows the caller's CPU affinity.
  virtual unsigned threads() const = 0;

  // Calls `task(context, index)` once for each index below `count`, and returns when all have finished.
  // Any order is possible, but neighbours tend to share a thread. Tasks must not throw or wait for each
  // other: the caller runs them all itself when the workers are slow to wake or have another job.
  // Tasks round to nearest and keep subnormals, whatever mode the caller has set.
  virtual void run(Size count, Task task, const void* context) const = 0;

  // Whether the job has been given up, in which case `run` starts no more tasks. A long task should ask.
  virtual bool stopped() const { return false; }

  template <class Function>
  void for_each(Size count, const Function& function) const {
    const Task task = [](const void* context, Size index) {
      (*static_cast<const Function*>(context))(index);
    };
    run(count, task, &function);
  }

 protected:
  ~Pool() = default;
};

}  // namespace anytile
