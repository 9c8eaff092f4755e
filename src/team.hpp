// The threads of one call. They start when first needed and end with the call, so the library
// leaves none behind in its host process, and works in a forked child.
#pragma once

#include <cstdint>
#include <memory>

namespace gpuem {

class Team {
 public:
  /// With 0, as many threads as the process's affinity mask and cgroup quota allow.
  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// The most workers that `run` uses, the calling thread included.
  int size();

  /// The calling thread's number among them: 0, except in a branch.
  [[nodiscard]] int caller() const { return caller_; }

  /// Calls `body(task, worker)` for each task below `tasks`, handed out in order, with `worker`
  /// below `size()`. `operations` estimates the arithmetic in all tasks together: small jobs stay
  /// on the calling thread. Rethrows an exception from `body`. Not reentrant.
  template <class Body>
  void run(std::int64_t tasks, double operations, const Body& body) {
    dispatch(job_of(tasks, body), operations, false);
  }

  /// Calls `body(task, branch)` likewise. A branch is a team whose jobs are open to the workers
  /// that have no task, so few large tasks can still occupy them all. It cannot branch again.
  template <class Body>
  void branch(std::int64_t tasks, double operations, const Body& body) {
    if (tasks == 1) return body(0, *this);
    const auto in_branch = [&](std::int64_t task, int worker) {
      Team branch(*this, worker);
      body(task, branch);
    };
    dispatch(job_of(tasks, in_branch), operations, true);
  }

 private:
  class Crew;

  struct Job {
    std::int64_t tasks;
    const void* closure;
    void (*invoke)(const void*, std::int64_t, int);
  };

  template <class Body>
  static Job job_of(std::int64_t tasks, const Body& body) {
    return {tasks, &body, [](const void* closure, std::int64_t task, int worker) {
              (*static_cast<const Body*>(closure))(task, worker);
            }};
  }

  Team(Team& trunk, int worker);
  void dispatch(const Job& job, double operations, bool branching);

  int size_;
  int caller_ = 0;
  Team* trunk_ = nullptr;
  std::unique_ptr<Crew> crew_;  // once a job has been large enough to share
};

}  // namespace gpuem
