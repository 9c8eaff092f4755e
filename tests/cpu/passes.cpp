// Passes on every route and instruction set.
#include <catch2/catch_test_macros.hpp>
#include <cfenv>
#include <cfloat>
#include <cmath>

#include "harness.hpp"
#include "support/oracle.hpp"

namespace test {
namespace {

using gpuem::Type;
using gpuem::cpu::Kernels;
using gpuem::cpu::Route;
using gpuem::cpu::supported_kernels;

/// Its rows take all three routes.
Problem mixed_problem(int64_t rows, uint64_t seed = 1) {
  return generate({.rows = rows,
                   .columns = 14,
                   .components = 3,
                   .missing = 0.45,
                   .patterns = 4,
                   .rare = 0.4,
                   .weighted = true,
                   .seed = seed});
}

void check_outputs(Prepared& prepared, const Problem& problem, const Reference& expected,
                   double tolerance) {
  const int64_t rows = problem.table.rows;
  Matrix responsibilities(rows, problem.truth.components(), NAN);
  Matrix log_densities(rows, problem.truth.components(), NAN);
  Vector row_loglik(rows, NAN);
  Matrix completed = problem.table;
  const gpuem::RowOutputs outputs{.responsibilities = view(responsibilities),
                                  .log_densities = view(log_densities),
                                  .row_loglik = view(row_loglik),
                                  .completed = view(completed)};
  const Vector loglik =
      prepared.statistics({problem.truth}, {.moments = false, .outputs = outputs});
  CHECK(loglik[0] == prepared.statistics({problem.truth})[0]);
  CHECK(difference(responsibilities, expected.responsibilities) <= tolerance);
  CHECK(difference(log_densities, expected.log_densities) <= tolerance);
  CHECK(difference(row_loglik, expected.row_loglik) <= tolerance);
  CHECK(difference(completed, expected.imputed) <= tolerance);
}

void check_everywhere(const Problem& problem) {
  const Mixture& truth = problem.truth;
  const Matrix shares = random_responsibilities(problem.table.rows, truth.components(), 1);
  const Reference expected = oracle(problem.table, truth, problem.weights);
  const Mixture assigned = oracle(problem.table, truth, problem.weights, &shares).next;
  for (const Kernels& kernels : supported_kernels()) {
    for (const auto& [precision, tolerance] : {std::pair{Type::kF64, 1e-10}, {Type::kF32, 1e-4}}) {
      CAPTURE(kernels.target, precision);
      Prepared prepared(problem, precision, kernels);
      const Vector statistics = prepared.statistics({truth});
      CHECK(difference(statistics[0], expected.loglik) <= tolerance);
      CHECK(difference(prepared.maximise(statistics, truth), expected.next) <= tolerance);
      const Vector given = prepared.statistics({truth}, {.assignment = {view(shares)}});
      CHECK(difference(prepared.maximise(given, truth), assigned) <= tolerance);
      check_outputs(prepared, problem, expected, tolerance);
    }
  }
}

}  // namespace

TEST_CASE("Each route matches the oracle on each instruction set", "[cpu]") {
  const std::pair<Recipe, std::set<Route>> cases[] = {
      {{.rows = 700, .columns = 37, .components = 2}, {Route::kShared}},
      {{.rows = 300, .columns = 130, .components = 1}, {Route::kShared}},
      {{.rows = 900, .columns = 23, .components = 3, .missing = 0.4, .patterns = 3},
       {Route::kShared}},
      {{.rows = 300, .columns = 41, .components = 3, .missing = 0.2}, {Route::kMissingSide}},
      {{.rows = 90, .columns = 110, .components = 2, .missing = 0.3}, {Route::kMissingSide}},
      {{.rows = 300, .columns = 41, .components = 3, .missing = 0.8}, {Route::kObservedSide}},
      {{.rows = 90, .columns = 110, .components = 2, .missing = 0.7}, {Route::kObservedSide}},
      {{.rows = 900, .columns = 18, .components = 70, .missing = 0.5},
       {Route::kMissingSide, Route::kObservedSide}},
  };
  for (const auto& [recipe, taken] : cases) {
    INFO(recipe);
    const Problem problem = generate(recipe);
    CHECK(routes(problem) == taken);
    check_everywhere(problem);
  }
  CHECK(routes(mixed_problem(1500)).size() == 3);
  check_everywhere(mixed_problem(1500));
}

TEST_CASE("Every remainder of a register block matches the oracle", "[cpu]") {
  Random random(5);
  for (int64_t columns = 1; columns <= 20; ++columns) {
    const Recipe recipe{.rows = random.integer(300, 900),
                        .columns = columns,
                        .components = random.integer(1, 4),
                        .missing = random.uniform(0.05, 0.6),
                        .patterns = 2,
                        .rare = 0.5,
                        .weighted = columns % 3 == 0,
                        .seed = static_cast<uint64_t>(columns)};
    INFO(recipe);
    check_everywhere(generate(recipe));
  }
}

TEST_CASE("Rows far from the origin keep their accuracy in f32 on every route", "[cpu]") {
  Problem problem = mixed_problem(1500);
  for (double& value : problem.table.values) value = static_cast<float>(value + 1e4);
  for (double& mean : problem.truth.means.values) mean += 1e4;
  check_everywhere(problem);
}

TEST_CASE("The variances of gaps are those that the M-step counts", "[cpu]") {
  Problem problem = mixed_problem(1500);
  const Matrix& table = problem.table;
  problem.weights.assign(table.rows, 1);
  const Reference expected = oracle(table, problem.truth);
  for (const Kernels& kernels : supported_kernels()) {
    CAPTURE(kernels.target);
    Matrix completed = table;
    Matrix variances(table.rows, table.columns);
    Prepared prepared(problem, Type::kF64, kernels);
    prepared.statistics({problem.truth},
                        {.moments = false,
                         .outputs = {.completed = view(completed), .variances = view(variances)}});
    const Mixture& next = expected.next;
    for (int64_t j = 0; j < table.columns; ++j) {
      double by_row = 0;
      for (int64_t i = 0; i < table.rows; ++i) {
        if (expected.row_loglik[i] != 0) by_row += variances(i, j) + std::pow(completed(i, j), 2);
      }
      double by_component = 0;
      for (int64_t k = 0; k < next.components(); ++k) {
        by_component +=
            next.weights[k] * (next.covariance(k, j, j) + std::pow(next.means(k, j), 2));
      }
      CHECK(difference(by_row / prepared.rows->summary().weight, by_component) <= 1e-10);
    }
  }
}

TEST_CASE("A row with a known label belongs to that component alone", "[cpu]") {
  const Problem problem = mixed_problem(1500);
  const Mixture& truth = problem.truth;
  Reference free = oracle(problem.table, truth, problem.weights);
  Vector labels(problem.table.rows, NAN);
  double loglik = free.loglik;
  for (int64_t i = 0; i < problem.table.rows; i += 3) {
    if (free.row_loglik[i] == 0) continue;
    const int64_t label = problem.labels[i];
    labels[i] = static_cast<double>(label + 1);
    loglik += problem.weights[i] * std::log(free.responsibilities(i, label));
    for (int64_t k = 0; k < truth.components(); ++k)
      free.responsibilities(i, k) = k == label ? 1 : 0;
  }
  Prepared prepared(problem);
  const Vector statistics = prepared.statistics({truth}, {.known = {view(labels), 1}});
  CHECK(difference(statistics[0], loglik) <= 1e-10);
  CHECK(difference(prepared.maximise(statistics, truth),
                   oracle(problem.table, truth, problem.weights, &free.responsibilities).next) <=
        1e-10);
}

TEST_CASE("Drawn labels follow the responsibilities", "[cpu]") {
  const Problem problem = mixed_problem(1500);
  const Matrix shares = oracle(problem.table, problem.truth).responsibilities;
  Vector labels(shares.rows, -1);
  const gpuem::RowOutputs outputs{.labels = view(labels), .draw_labels = true, .seed = 4};
  Prepared(problem).statistics({problem.truth}, {.moments = false, .outputs = outputs});
  Vector expected(shares.rows);
  for (int64_t i = 0; i < shares.rows; ++i) {
    int64_t k = 0;
    double sum = shares(i, 0);
    while (sum < outputs.pick(i)) sum += shares(i, ++k);
    expected[i] = static_cast<double>(k);
  }
  CHECK(difference(labels, expected) == 0);
}

TEST_CASE("Each model of a resampled pass has the weights of its replicate", "[cpu]") {
  const Problem problem = mixed_problem(1500);
  const std::uint32_t replicates[] = {3, 8};
  const Vector both =
      Prepared(problem).statistics({problem.truth, problem.truth}, {.resampling = {7, replicates}});
  Problem second = problem;
  for (int64_t i = 0; i < problem.table.rows; ++i) {
    second.weights[i] = gpuem::resampled_weight(7, replicates[1], i, problem.weights[i]);
  }
  const Vector expected = Prepared(second).statistics({problem.truth});
  Vector actual(both.end() - std::ssize(expected), both.end());
  actual[0] = both[1];
  CHECK(difference(actual, expected) <= 1e-10);
}

TEST_CASE("Statistics have the same bits for any number of threads", "[cpu]") {
  const Problem problem = mixed_problem(40000);
  const std::vector<Mixture> mixtures{problem.truth, mixed_problem(50, 2).truth};
  for (const Type precision : {Type::kF64, Type::kF32}) {
    const Vector alone = Prepared(problem, precision).statistics(mixtures);
    for (const int threads : {2, 3, 16}) {
      CAPTURE(precision, threads);
      Prepared prepared(problem, precision, supported_kernels().front(), threads);
      CHECK((prepared.statistics(mixtures) == alone));
    }
  }
}

TEST_CASE("A covariance that is not positive definite spoils only its own model", "[cpu]") {
  const Problem problem = mixed_problem(3000);
  Prepared prepared(problem);
  const Vector alone = prepared.statistics({problem.truth});
  const auto moments = std::ssize(alone) - 1;
  for (const double variance : {-1.0, 0.0, double{NAN}, HUGE_VAL}) {
    CAPTURE(variance);
    Mixture broken = problem.truth;
    broken.covariance(1, 5, 5) = variance;
    const Vector both = prepared.statistics({broken, problem.truth});
    CHECK(std::isnan(both[0]));
    CHECK(std::all_of(&both[2], &both[2 + moments], [](double sum) { return std::isnan(sum); }));
    CHECK(both[1] == alone[0]);
    CHECK(std::equal(alone.begin() + 1, alone.end(), both.end() - moments));
  }
}

TEST_CASE("A pass neither follows nor changes the caller's floating-point mode", "[cpu]") {
  const Problem problem = mixed_problem(1000);
  Prepared prepared(problem);
  const Vector nearest = prepared.statistics({problem.truth});
  std::fesetround(FE_UPWARD);
  const Vector upward = prepared.statistics({problem.truth});
  const volatile double least = DBL_MIN;
  const volatile double above_one = 1 + least;
  std::fesetround(FE_TONEAREST);
  CHECK((upward == nearest));
  CHECK(above_one > 1);
  CHECK(least / 2 > 0);
}

}  // namespace test
