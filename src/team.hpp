// The threads of one call. They start when first needed and end with the call, so the library
// leaves none behind in its host process, and works in a forked child.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace gpuem {

class Team {
 public:
  /// With 0, as many threads as the process's affinity mask and cgroup quota allow.
  explicit Team(int threads) : size_(threads) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// The most workers that `run` uses, the calling thread included.
  int size();

  /// Calls `body(task, worker)` for each task below `tasks`, handed out in order, with `worker`
  /// below `size()`. `operations` estimates the arithmetic in all tasks together: small jobs stay
  /// on the calling thread, as worker 0. Rethrows an exception from `body`. Not reentrant.
  template <class Body>
  void run(std::int64_t tasks, double operations, const Body& body) {
    dispatch(tasks, operations, &body, [](const void* closure, std::int64_t task, int worker) {
      (*static_cast<const Body*>(closure))(task, worker);
    });
  }

 private:
  using Invoke = void (*)(const void*, std::int64_t, int);

  void dispatch(std::int64_t tasks, double operations, const void* closure, Invoke invoke);
  void recruit(int workers);
  void serve(int worker, std::uint32_t seen);
  void drain(int worker) noexcept;

  int size_;
  std::vector<std::thread> threads_;
  const void* closure_ = nullptr;
  Invoke invoke_ = nullptr;
  std::int64_t tasks_ = 0;
  double done_ = 0;  // the operations of all jobs that were large enough to share
  double woken_at_ = 0;
  std::atomic<std::int64_t> next_ = 0;
  std::atomic<std::uint32_t> round_ = 0;  // odd while workers may join a job
  std::atomic<std::uint32_t> busy_ = 0;
  std::atomic<bool> ending_ = false;
  std::mutex failure_lock_;
  std::exception_ptr failure_;
};

}  // namespace gpuem
