#include "team.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "await.hpp"
#include "cgroup.hpp"

namespace gpuem {
namespace {

// A worker earns its share of a job with about 20 microseconds of arithmetic.
constexpr double kOperationsPerWorker = 2e5;

// Each thread is started for this much of a call's work, so that short calls start few.
constexpr double kWorthStarting = 1e6;

// Waking workers that have gone to sleep, as they do while a GPU runs, can take half a millisecond.
constexpr double kWorthWaking = 1e6;

int permitted_threads() {
  static const double quota = std::ceil(cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup"));
  cpu_set_t mask;
  const double cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                           ? CPU_COUNT(&mask)
                           : static_cast<double>(std::thread::hardware_concurrency());
  return static_cast<int>(std::max(1.0, std::min(cores, quota)));
}

/// A fit's jobs come in turns with its passes on a GPU. After a longer pass, waking costs little.
constexpr std::chrono::microseconds kPolling(4000);

}  // namespace

/// The other threads, and the jobs that are open to them.
class Team::Crew {
 public:
  explicit Crew(int size) : posts_(size + 1), most_(size) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    ending_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  /// Starts the threads that this work deserves, of which `wanted` at most, the caller included.
  void recruit(double wanted, double operations) {
    done_ += operations;
    const auto workers =
        static_cast<int>(std::min({wanted, 1 + done_ / kWorthStarting, 1.0 * most_}));
    try {
      for (; workers_ < workers; ++workers_)
        threads_.emplace_back(&Crew::help, this, workers_, nullptr);
    } catch (const std::system_error&) {
      // The process may have no more threads. Results do not depend on their number.
      most_ = workers_;
    }
  }

  void run(const Job& job, bool branching) {
    Post& post = posts_.front();
    branches_ = branching ? workers_ : 0;
    open(post, job);
    if (done_ - woken_at_ >= kWorthWaking) {
      woken_at_ = done_;
      news_.notify_all();
    }
    drain(post, 0);
    // A sleeping worker can take milliseconds to get a core, so only those that came are waited
    // for.
    ++post.round;
    if (branching) help(0, &post);
    close(post);
  }

  /// Workers without a task are polling, unless they were not worth waking.
  void run_in_branch(const Job& job, int worker) {
    Post& post = posts_[1 + worker];
    open(post, job);
    drain(post, worker);
    ++post.round;
    close(post);
  }

 private:
  struct alignas(64) Post {
    Job job{};
    std::atomic<std::int64_t> next = 0;
    std::atomic<std::uint32_t> round = 0;  // odd while workers may join
    std::atomic<std::uint32_t> busy = 0;
    std::atomic<bool> failed = false;
    std::exception_ptr failure;
  };

  void announce() {
    ++news_;
    news_.notify_all();
  }

  void open(Post& post, const Job& job) {
    post.job = job;
    post.next = 0;
    ++post.round;
    ++news_;
  }

  static void close(Post& post) {
    for (std::uint32_t busy = post.busy; busy != 0;) busy = await_change(post.busy, busy, kPolling);
    if (post.failed.exchange(false)) std::rethrow_exception(std::exchange(post.failure, nullptr));
  }

  /// Joins every job that opens, until the call ends or the `awaited` one has no worker left.
  void help(int worker, const Post* awaited) {
    for (std::uint32_t seen = news_; !ending_ && (awaited == nullptr || awaited->busy != 0);
         seen = await_change(news_, seen, kPolling)) {
      if (join(posts_.front(), worker) && branches_ > 0) announce();
      // Each begins with another branch, which spreads them out.
      for (int i = 0, count = branches_; i < count; ++i)
        join(posts_[1 + (worker + i) % count], worker);
    }
  }

  /// Returns whether this worker was the last to leave a job that its owner has closed.
  static bool join(Post& post, int worker) {
    const std::uint32_t round = post.round;
    if (round % 2 == 0) return false;
    ++post.busy;
    if (post.round == round) drain(post, worker);
    if (--post.busy != 0) return false;
    post.busy.notify_one();
    return post.round != round;
  }

  static void drain(Post& post, int worker) noexcept {
    const Job job = post.job;
    try {
      for (std::int64_t task = post.next++; task < job.tasks; task = post.next++) {
        job.invoke(job.closure, task, worker);
      }
    } catch (...) {
      post.next = job.tasks;
      if (!post.failed.exchange(true)) post.failure = std::current_exception();
    }
  }

  std::vector<Post> posts_;  // of the trunk, and of each worker's branch
  std::vector<std::thread> threads_;
  int workers_ = 1;
  int most_;
  double done_ = 0;  // the operations of all jobs that were large enough to share
  double woken_at_ = 0;
  std::atomic<std::uint32_t> news_ = 0;  // changes whenever there may be something to do
  std::atomic<int> branches_ = 0;
  std::atomic<bool> ending_ = false;
};

Team::Team(int threads) : size_(threads) {}

Team::Team(Team& trunk, int worker) : size_(trunk.size_), caller_(worker), trunk_(&trunk) {}

Team::~Team() = default;

int Team::size() {
  if (size_ == 0) size_ = permitted_threads();
  return size_;
}

void Team::dispatch(const Job& job, double operations, bool branching) {
  const double most = branching ? HUGE_VAL : static_cast<double>(job.tasks);
  const double wanted = std::min(most, operations / kOperationsPerWorker);
  if (wanted < 2 || size() == 1 || (trunk_ != nullptr && !trunk_->crew_)) {
    for (std::int64_t task = 0; task < job.tasks; ++task) job.invoke(job.closure, task, caller_);
    return;
  }
  if (trunk_ != nullptr) return trunk_->crew_->run_in_branch(job, caller_);
  if (!crew_) crew_ = std::make_unique<Crew>(size_);
  crew_->recruit(wanted, operations);
  crew_->run(job, branching);
}

}  // namespace gpuem
