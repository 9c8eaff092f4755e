// The library among its host's threads and processes.
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <future>
#include <set>
#include <string>
#include <thread>

#include "support/backends.hpp"
#include "support/handles.hpp"
#include "support/precisions.hpp"
#include "support/problems.hpp"

namespace test {
namespace {

/// Large enough to be split among threads. Some rows share their pattern and some have their own.
Problem threaded_problem(uint64_t seed = 1) {
  return generate({.rows = 6000,
                   .columns = 12,
                   .components = 2,
                   .missing = 0.3,
                   .patterns = 4,
                   .rare = 0.05,
                   .weighted = true,
                   .seed = seed});
}

FitOptions short_fit() {
  FitOptions options;
  options.starts = 2;
  options.max_iterations = 4;
  return options;
}

/// The results of each kind of call, end to end.
Vector results(const Data& data, const Model& model, int32_t threads) {
  const Call call(threads);
  const Posterior posterior = estep(data, model, call);
  const Fit fitted = fit(data, 2, short_fit(), call);
  Vector all = {posterior.loglik, fitted.report.loglik};
  for (const Matrix& part :
       {posterior.responsibilities, impute(data, model, call), sample(model, 3000, 1, call).rows,
        mstep(data, model, describe(posterior.responsibilities), call).mixture().covariances,
        fitted.model.mixture().covariances}) {
    all.insert(all.end(), part.values.begin(), part.values.end());
  }
  return all;
}

Vector results(const Problem& problem, int32_t device, int32_t precision, int32_t threads) {
  return results(Data(problem.table, device, precision, problem.weights, Call(threads)),
                 Model(problem.truth), threads);
}

constexpr int kCallers = 6;

/// Runs `work(caller)` on several threads at once.
template <class Work>
auto on_many_threads(const Work& work) {
  std::vector<std::future<decltype(work(0))>> futures;
  futures.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    futures.push_back(std::async(std::launch::async, work, caller));
  }
  return futures;
}

std::set<std::string> thread_ids() {
  std::set<std::string> ids;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
    ids.insert(entry.path().filename());
  }
  return ids;
}

/// Counts the threads that have started since it was made, and still exist.
class NewThreads {
 public:
  NewThreads() {
    std::thread([] {}).join();  // ThreadSanitizer starts a thread of its own along with the first
    old_ = thread_ids();
  }
  [[nodiscard]] int64_t count() const {
    return std::ranges::count_if(thread_ids(), [&](const auto& id) { return !old_.contains(id); });
  }

 private:
  std::set<std::string> old_;
};

/// The most threads, the caller's included, that the progress callback of a fit sees at work.
int64_t threads_in_fit(const Data& data, int32_t threads) {
  struct Census {
    NewThreads threads;
    int64_t most = 0;
  } census;
  FitOptions options = short_fit();
  options.user = &census;
  options.progress = [](void* user, int64_t /*passes*/, double /*loglik*/) {
    auto& [threads, most] = *static_cast<Census*>(user);
    most = std::max(most, threads.count() + 1);
    return 0;
  };
  fit(data, 2, options, Call(threads));
  return census.most;
}

/// Confines the calling thread to the first few of the cores that it may use.
void confine(int cores) {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  for (int core = CPU_SETSIZE - 1; CPU_COUNT(&mask) > cores; --core) CPU_CLR(core, &mask);
  sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace

BACKEND_TEST_CASE("Every result has the same bits with any number of threads", "[threads]") {
  const Problem problem = threaded_problem();
  for (const int32_t precision : kPrecisions) {
    const Vector expected = results(problem, device, precision, 1);
    for (const int32_t threads : {1, 0, 3, 16}) {
      CAPTURE(precision, threads);
      CHECK((results(problem, device, precision, threads) == expected));
    }
  }
}

BACKEND_TEST_CASE("Threads that share the host's part of large models change no bit", "[threads]") {
  Random random(1);
  Matrix table(60, 700);
  for (double& value : table.values) value = random.normal();
  const Data data(table, device);
  FitOptions options = short_fit();
  options.covariance = GPUEM_DIAGONAL;
  options.ridge = 20;  // which keeps the components wide, and the steps short enough to accelerate
  const auto trace = [&](int32_t threads) { return fit(data, 12, options, Call(threads)).trace; };
  const Vector expected = trace(1);
  for (const int32_t threads : {2, 7}) CHECK((trace(threads) == expected));
}

BACKEND_TEST_CASE("Separate handles work from many threads at once", "[threads]") {
  const auto work = [&](int caller) {
    return results(threaded_problem(caller), device, kPrecisions[caller % 2], 2);
  };
  auto futures = on_many_threads(work);
  for (int caller = 0; caller < kCallers; ++caller) CHECK((futures[caller].get() == work(caller)));
}

BACKEND_TEST_CASE("Threads may share handles", "[threads]") {
  const Problem problem = threaded_problem();
  const Data data(problem.table, device, GPUEM_F64, problem.weights);
  const Model model(problem.truth);
  auto futures = on_many_threads([&](int caller) { return results(data, model, 1 + caller % 3); });
  const Vector expected = results(problem, device, GPUEM_F64, 1);
  for (auto& future : futures) CHECK((future.get() == expected));
}

BACKEND_TEST_CASE("A handle may be made, used and freed by three threads", "[threads]") {
  const Problem problem = threaded_problem();
  const Model model(problem.truth);
  auto data = std::async(std::launch::async, [&] {
                return std::make_unique<Data>(problem.table, device);
              }).get();
  CHECK(loglik(*data, model) == loglik(Data(problem.table, device), model));
  std::thread([&] { data.reset(); }).join();
}

BACKEND_TEST_CASE("Calls that fail at once each get their own message", "[threads]") {
  auto futures = on_many_threads([&](int caller) -> std::string {
    Matrix table(kCallers, 1);
    table(caller, 0) = HUGE_VAL;
    try {
      const Data data(table, device);
      return "";
    } catch (const Failure& failure) {
      return failure.what();
    }
  });
  for (int caller = 0; caller < kCallers; ++caller) {
    CHECK(futures[caller].get().find("row " + std::to_string(caller)) != std::string::npos);
  }
}

BACKEND_TEST_CASE("After the parent has worked, the CPU path works in a forked child",
                  "[threads]") {
  const Problem problem = threaded_problem();
  const Data inherited(problem.table, GPUEM_CPU, GPUEM_F64, problem.weights);
  const Model model(problem.truth);
  const Vector expected = results(inherited, model, 4);
  results(problem, device, GPUEM_F64, 4);

  const auto child_agrees = [&]() noexcept {
    alarm(120);  // a hang ends the child, and so fails the test
    return results(inherited, model, 4) == expected &&
           results(problem, GPUEM_CPU, GPUEM_F64, 4) == expected;
  };
  const pid_t child = fork();
  if (child == 0) _exit(child_agrees() ? 0 : 1);
  REQUIRE(child > 0);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

TEST_CASE("A call uses the threads that it is given, and leaves none behind", "[threads]") {
  const Data data(threaded_problem().table, GPUEM_CPU);
  const NewThreads left;
  for (const int32_t threads : {1, 2, 3}) CHECK(threads_in_fit(data, threads) == threads);
  // The kernel may list a thread for a moment after it has been joined.
  for (int i = 0; i < 1000 && left.count() > 0; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  CHECK(left.count() == 0);
}

TEST_CASE("By default, a call keeps within the affinity mask", "[threads]") {
  const Data data(threaded_problem().table, GPUEM_CPU);
  for (const int cores : {1, 2}) {
    const int64_t threads = std::async(std::launch::async, [&] {
                              confine(cores);
                              return threads_in_fit(data, 0);
                            }).get();
    CHECK((threads >= 1 && threads <= cores));
  }
}

}  // namespace test
