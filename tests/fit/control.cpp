// The options that steer a fit, and what it reports.
#include <algorithm>
#include <cmath>

#include "checks.hpp"
#include "support/oracle.hpp"

using namespace test;

namespace {

constexpr Recipe kSlow{.rows = 900, .columns = 3, .components = 3, .missing = 0.3, .separation = 2};

/// Records the log-likelihoods that a fit announces, and cancels it after `limit` passes.
struct Watcher {
  int64_t limit;
  Vector seen;

  FitOptions options() {
    FitOptions options;
    options.user = this;
    options.progress = [](void* user, int64_t passes, double loglik) -> int32_t {
      auto& watcher = *static_cast<Watcher*>(user);
      watcher.seen.push_back(loglik);
      CHECK(passes == std::ssize(watcher.seen));
      return static_cast<int32_t>(passes >= watcher.limit);
    };
    return options;
  }
};

}  // namespace

BACKEND_TEST_CASE("Without acceleration the fit is plain EM step for step", "[fit]") {
  const Problem problem = generate(kSlow);
  const int64_t steps = GENERATE(0, 1, 12);
  const Fit result = fit(Data(problem.table, device), 3, plain_em(problem.truth, steps));
  Mixture expected = problem.truth;
  Vector trace;
  for (int64_t step = 0; step <= steps; ++step) {
    const Reference reference = oracle(problem.table, expected);
    trace.push_back(reference.loglik);
    if (step < steps) expected = reference.next;
  }
  CHECK(result.report.iterations == steps);
  CHECK(difference(result.trace, trace) < 1e-10);
  CHECK(difference(result.model.mixture(), expected) < 1e-9);
}

BACKEND_TEST_CASE("The iteration limit is kept, and reported as not converged", "[fit]") {
  Recipe recipe = kSlow;
  recipe.rows = GENERATE(900, 20'000);
  const Data data(generate(recipe).table, device);
  FitOptions options;
  options.max_iterations = GENERATE(0, 1, 2, 9);
  CAPTURE(recipe, options.max_iterations);
  const Fit result = fit(data, 3, options);
  check_usable(data, result);
  CHECK(result.report.stop == GPUEM_ITERATION_LIMIT);
  CHECK(result.report.iterations == options.max_iterations);
  CHECK(flags_of(result.model, GPUEM_FLAG_NOT_CONVERGED).size() == 1);
}

BACKEND_TEST_CASE("With tolerance 0 an accelerated fit stays at the optimum to its limit",
                  "[fit]") {
  const Problem problem = generate({.rows = 300, .columns = 2, .components = 2, .separation = 5});
  const Data data(problem.table, device, GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32));
  FitOptions options = starting_at(problem.truth, 0);
  options.max_iterations = 400;
  const Fit result = fit(data, 2, options);
  CHECK(result.report.iterations == 400);
  CHECK(std::abs(result.report.loglik - fit(data, 2).report.loglik) < 0.01);
}

BACKEND_TEST_CASE("Parts of a start are kept, and the rest comes from the data", "[fit]") {
  const Problem problem = generate(kSlow);
  const Data data(problem.table, device);
  const MixtureArrays given = describe(problem.truth);
  FitOptions options;
  options.max_iterations = 0;
  SECTION("means") {
    options.start_means = &given.means;
    const Fit result = fit(data, 3, options);
    CHECK(result.model.mixture().means == problem.truth.means);
    CHECK(result.report.starts == 1);
  }
  SECTION("weights and covariances") {
    options.start_weights = &given.weights;
    options.start_covariances = &given.covariances;
    const Fit result = fit(data, 3, options);
    CHECK(difference(result.model.mixture().weights, problem.truth.weights) < 1e-15);
    CHECK(difference(result.model.mixture().covariances, problem.truth.covariances) < 1e-15);
    CHECK(result.report.starts > 1);
  }
}

BACKEND_TEST_CASE("Cancelling keeps the best model so far", "[fit]") {
  const Data data(generate(kSlow).table, device);
  Watcher watcher{GENERATE(1, 4, 25)};
  const Fit result = fit(data, 3, watcher.options());
  check_usable(data, result);
  CHECK(result.report.stop == GPUEM_CANCELLED);
  CHECK(flags_of(result.model, GPUEM_FLAG_NOT_CONVERGED).size() == 1);
  REQUIRE(std::ssize(watcher.seen) == watcher.limit);
  CHECK(result.report.loglik == watcher.seen.back());
}

BACKEND_TEST_CASE("Cancelling at any stage of the search gives a usable model", "[fit]") {
  const Data data(generate({.rows = 7000, .columns = 2, .components = 3}).table, device);
  Watcher whole{INT64_MAX};
  const Fit watched = fit(data, 3, whole.options());
  CHECK(watched.model.mixture() == fit(data, 3).model.mixture());
  CHECK(whole.seen.back() == watched.report.loglik);
  for (int64_t limit = std::ssize(whole.seen); limit > 0; limit -= 11) {
    CAPTURE(limit);
    Watcher watcher{limit};
    const Fit result = fit(data, 3, watcher.options());
    check_usable(data, result);
    CHECK(result.report.stop == GPUEM_CANCELLED);
    CHECK(std::ssize(watcher.seen) == limit);
  }
}

BACKEND_TEST_CASE("A ridge is added to every variance at each step", "[fit]") {
  const Problem problem = generate(kSlow);
  Mixture expected = problem.truth;
  for (int step = 0; step < 3; ++step) {
    expected = oracle(problem.table, expected).next;
    for (int64_t k = 0; k < 3; ++k) {
      for (int64_t j = 0; j < 3; ++j) expected.covariance(k, j, j) += 0.1;
    }
  }
  FitOptions options = plain_em(problem.truth, 3);
  options.ridge = 0.1;
  options.tolerance = GENERATE(0.0, 0.01);
  CHECK(difference(fit(Data(problem.table, device), 3, options).model.mixture(), expected) < 1e-10);
}

BACKEND_TEST_CASE("Cancelling on a sample reports the log-likelihood of the whole table", "[fit]") {
  const Data data(generate({.rows = 30'000, .columns = 2, .components = 2}).table, device);
  Watcher watcher{3};
  const Fit result = fit(data, 2, watcher.options());
  check_usable(data, result);
  CHECK(result.report.stop == GPUEM_CANCELLED);
  CHECK(watcher.seen.size() == 3);
  CHECK(std::ranges::all_of(watcher.seen, [](double loglik) { return std::isnan(loglik); }));
}

BACKEND_TEST_CASE("A start whose log-likelihood overflows is refused", "[fit]") {
  const Data data(normal_table(20, 2, 1), device);
  Mixture start(1, 2);
  start.means(0, 0) = 1e200;
  gpuem_status status = GPUEM_OK;
  try {
    fit(data, 1, starting_at(start));
  } catch (const Failure& failure) {
    status = failure.status;
  }
  CHECK(status == GPUEM_NOT_FINITE);
}
