// The default fit finds the best optimum, gets there quickly, and stops close to it.
#include <algorithm>
#include <cmath>

#include "checks.hpp"
#include "support/oracle.hpp"
#include "support/reference_cases.hpp"

using namespace test;

namespace {

/// Overlapping clusters with up to half of the values missing.
Recipe simulated(uint64_t seed) {
  Random random(seed);
  const int64_t components = random.integer(2, 4);
  return {.rows = components * random.integer(150, 300),
          .columns = random.integer(2, 5),
          .components = components,
          .missing = random.uniform(0, 0.5),
          .separation = random.uniform(2, 4),
          .seed = seed};
}

/// The largest fall from one value to the next, relative to their size.
double largest_fall(const Vector& trace) {
  double fall = 0;
  for (size_t i = 1; i < trace.size(); ++i) {
    fall = std::max(fall, (trace[i - 1] - trace[i]) / std::abs(trace[i]));
  }
  return fall;
}

int32_t count_passes(void* user, int64_t passes, double /*loglik*/) {
  *static_cast<int64_t*>(user) = passes;
  return 0;
}

}  // namespace

BACKEND_TEST_CASE("The default fit reaches the optimum of each reference case", "[fit][cases]") {
  for (const Case& reference : full_covariance_cases()) {
    const Data data(reference.table, device);
    const int64_t components = reference.optimum.components();
    const uint64_t seeds = components == 1 ? 1 : 5;
    for (uint64_t seed = 0; seed < seeds; ++seed) {
      CAPTURE(reference.name, seed);
      int64_t passes = 0;
      FitOptions options = seeded(seed);
      options.progress = count_passes;
      options.user = &passes;
      const Fit result = fit(data, components, options);
      check_sound(result);
      CHECK(result.report.loglik > reference.loglik - 0.01);
      CHECK(largest_fall(result.trace) < 1e-12);
      if (components > 1) continue;
      CHECK(passes == result.report.iterations + 1);
      CHECK(passes <= 400);
    }
  }
}

BACKEND_TEST_CASE("The default fit is as good as EM from the true parameters", "[fit][long]") {
  int as_good = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Recipe recipe = simulated(seed);
    const Problem problem = generate(recipe);
    const Data data(problem.table, device);
    const double from_truth =
        fit(data, recipe.components, plain_em(problem.truth, 300)).report.loglik;
    as_good += static_cast<int>(fit(data, recipe.components).report.loglik > from_truth - 0.01);
  }
  CHECK(as_good >= 190);
}

BACKEND_TEST_CASE("The default fit finds each of many clusters", "[fit][long]") {
  const uint64_t seed = GENERATE(1, 2, 3);
  CAPTURE(seed);
  const Problem problem = generate({.rows = 2000,
                                    .columns = 6,
                                    .components = 16,
                                    .missing = 0.05,
                                    .separation = 10,
                                    .seed = seed});
  const Data data(problem.table, device);
  CHECK(fit(data, 16).report.loglik >
        fit(data, 16, starting_at(problem.truth)).report.loglik - 0.02);
}

BACKEND_TEST_CASE("The default fit finds each of 40 clusters in a plane", "[fit][long]") {
  const Problem problem =
      generate({.rows = 3000, .columns = 2, .components = 40, .separation = 80, .seed = 4});
  const Data data(problem.table, device);
  CHECK(fit(data, 40).report.loglik >
        fit(data, 40, starting_at(problem.truth)).report.loglik - 0.02);
}

BACKEND_TEST_CASE("The trace never falls by more than rounding", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Recipe recipe = simulated(seed);
    CAPTURE(precision, recipe);
    FitOptions options = seeded(seed);
    options.starts = 1;
    const Fit result =
        fit(Data(generate(recipe).table, device, precision), recipe.components, options);
    REQUIRE(std::ssize(result.trace) == result.report.iterations + 1);
    CHECK(result.trace.back() == result.report.loglik);
    // On a floor, the factorisations lose all but a few digits.
    const double rounding = precision == GPUEM_F32 ? 1e-5 : 1e-12;
    CHECK(largest_fall(result.trace) < (result.model.flags().empty() ? rounding : 1e-4));
  }
}

BACKEND_TEST_CASE("A start chosen on a sample reaches the optimum of the whole table", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const uint64_t seed = GENERATE(1, 2);
  CAPTURE(precision, seed);
  const Problem problem = generate({.rows = 40'000,
                                    .columns = 4,
                                    .components = 3,
                                    .missing = 0.1,
                                    .weighted = seed == 2,
                                    .seed = seed});
  const Data data(problem.table, device, GPUEM_F64, problem.weights);
  const Fit result = fit(Data(problem.table, device, precision, problem.weights), 3);
  check_sound(result);
  const double best = fit(data, 3, starting_at(problem.truth, 1e-6)).report.loglik;
  CHECK(loglik(data, result.model) > best - (precision == GPUEM_F32 ? 0.1 : 0.01));
  CHECK(result.trace.back() == result.report.loglik);
  CHECK(result.report.iterations >= std::ssize(result.trace));
}

BACKEND_TEST_CASE("A cluster that a sample hides is found on the whole table", "[fit]") {
  Matrix table = normal_table(40'000, 6, 2);
  for (int64_t i = 0; i < 400; ++i) table(i, 0) = 2.5 + 0.7 * table(i, 0);
  Mixture truth(2, 6);
  truth.weights = {0.99, 0.01};
  truth.means(1, 0) = 2.5;
  for (int j = 0; j < 6; ++j) truth.covariance(0, j, j) = truth.covariance(1, j, j) = 1;
  const Data data(table, device);
  const Fit result = fit(data, 2);
  check_sound(result);
  // Chance gives the small cluster several optima, a few units apart. Missing it costs 25.
  CHECK(result.report.loglik > fit(data, 2, starting_at(truth)).report.loglik - 5);

  FitOptions limited;
  limited.max_iterations = 100;
  const Fit cut = fit(data, 2, limited);
  CHECK(cut.report.iterations <= 100);
  CHECK(difference(cut.report.loglik, loglik(data, cut.model)) < 1e-12);
}

BACKEND_TEST_CASE("A converged fit is within the tolerance of where it was heading",
                  "[fit][long]") {
  const int32_t accelerate = GENERATE(0, 1);
  for (uint64_t seed = 0; seed < 25; ++seed) {
    const Recipe recipe = simulated(seed);
    CAPTURE(accelerate, recipe);
    const Problem problem = generate(recipe);
    const Data data(problem.table, device);
    FitOptions options = starting_at(problem.truth);
    options.accelerate = accelerate;
    const Fit result = fit(data, recipe.components, options);
    if (!result.model.flags().empty()) continue;
    CHECK(largest_fall(result.trace) < 1e-12);
    const Fit further = fit(data, recipe.components, plain_em(result.model.mixture(), 1000));
    CHECK(further.report.loglik - result.report.loglik < 0.01);
  }
}

BACKEND_TEST_CASE("Acceleration reaches the fixed point of plain EM in far fewer passes", "[fit]") {
  const double ridge = GENERATE(0.0, 0.02);
  CAPTURE(ridge);
  const Problem problem =
      generate({.rows = 3000, .columns = 4, .components = 2, .missing = 0.4, .separation = 2});
  const Data data(problem.table, device);
  FitOptions options = starting_at(problem.truth);
  options.ridge = ridge;
  const Fit quick = fit(data, 2, options);
  options.accelerate = 0;
  const Fit plain = fit(data, 2, options);
  check_sound(quick);
  check_sound(plain);
  CHECK(std::abs(quick.report.loglik - plain.report.loglik) < 0.01);
  CHECK(3 * quick.report.iterations < plain.report.iterations);
}

BACKEND_TEST_CASE("Regularisation does not move a well-conditioned optimum", "[fit]") {
  const double condition = GENERATE(20.0, 1e6);
  CAPTURE(condition);
  const Problem problem = generate({.rows = 500,
                                    .columns = 4,
                                    .components = 2,
                                    .missing = 0.1,
                                    .separation = 5,
                                    .condition = condition});
  const Fit result = fit(Data(problem.table, device), 2, seeded(0, 1e-10));
  check_sound(result);
  Mixture exact = result.model.mixture();
  for (int step = 0; step < 50; ++step) exact = oracle(problem.table, exact).next;
  CHECK(difference(result.model.mixture(), exact) < 1e-6);
}
