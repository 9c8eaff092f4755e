// Hard inputs on which the default fit must simply be right.
#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "checks.hpp"
#include "support/oracle.hpp"

using namespace test;

namespace {

constexpr Recipe kClusters{
    .rows = 600, .columns = 3, .components = 3, .missing = 0.15, .separation = 6};

/// Standard normal rows, of which the first `moved` have `distance` added to the first `columns`.
Matrix two_clusters(Matrix table, int64_t moved, double distance, int64_t columns) {
  for (int64_t i = 0; i < moved; ++i) {
    for (int64_t j = 0; j < columns; ++j) table(i, j) += distance;
  }
  return table;
}

}  // namespace

BACKEND_TEST_CASE("Values hidden by another column do not bias the mean", "[fit]") {
  Matrix table = normal_table(20'000, 2, 1);
  for (int64_t i = 0; i < table.rows; ++i) {
    table(i, 1) = table(i, 0) > 0 ? NAN : 0.8 * table(i, 0) + 0.6 * table(i, 1);
  }
  const Fit result = fit(Data(table, device), 1);
  check_sound(result);
  CHECK(std::abs(result.model.mixture().means(0, 1)) < 0.05);
}

BACKEND_TEST_CASE("The fit follows the units and origins of the columns", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const bool shifted = GENERATE(false, true);
  CAPTURE(precision, shifted);
  const Vector scales = shifted ? Vector{1, 1, 1} : Vector{1e-6, 1, 1e6};
  const double origin = precision == GPUEM_F32 ? 1e4 : 1e9;
  const double shift = shifted ? origin : 0;
  const Matrix table = generate(kClusters).table;
  Matrix changed = table;
  for (int64_t i = 0; i < table.rows; ++i) {
    for (int64_t j = 0; j < 3; ++j) changed(i, j) = table(i, j) * scales[j] + shift;
  }
  const Fit result = fit(Data(changed, device, precision), 3);
  check_sound(result);
  Mixture back = result.model.mixture();
  for (int64_t k = 0; k < 3; ++k) {
    for (int64_t a = 0; a < 3; ++a) {
      back.means(k, a) = (back.means(k, a) - shift) / scales[a];
      for (int64_t b = 0; b < 3; ++b) back.covariance(k, a, b) /= scales[a] * scales[b];
    }
  }
  const Mixture expected = fit(Data(table, device), 3).model.mixture();
  CHECK(difference(sorted(back), sorted(expected)) < (precision == GPUEM_F32 ? 1e-2 : 1e-3));
}

BACKEND_TEST_CASE("Clusters a million apart keep unit variances", "[fit]") {
  const int32_t precision = GENERATE(as<int32_t>{}, GPUEM_F64, GPUEM_F32);
  const int64_t apart = GENERATE(1, 3);
  const double missing = GENERATE(0.0, 0.2);
  CAPTURE(precision, apart, missing);
  Matrix table = two_clusters(normal_table(2000, 3, 2), 800, 1e6, apart);
  hide(table, missing, 3);
  const Fit result = fit(Data(table, device, precision), 2);
  check_sound(result);
  const Mixture mixture = result.model.mixture();
  for (int64_t k = 0; k < 2; ++k) {
    for (int64_t j = 0; j < 3; ++j) CHECK(std::abs(mixture.covariance(k, j, j) - 1) < 0.25);
  }
}

BACKEND_TEST_CASE("A loud column of noise does not hide the clusters", "[fit]") {
  Matrix table = two_clusters(normal_table(1000, 2, 4), 500, 6, 1);
  for (int64_t i = 0; i < table.rows; ++i) table(i, 1) *= 1000;
  const Mixture mixture = sorted(fit(Data(table, device), 2).model.mixture());
  CHECK(std::abs(mixture.means(0, 0)) < 0.2);
  CHECK(std::abs(mixture.means(1, 0) - 6) < 0.2);
}

BACKEND_TEST_CASE("Heavily overlapping clusters are fitted to the optimum", "[fit]") {
  const Data data(two_clusters(normal_table(400, 2, 5), 100, 1.2, 2), device);
  Mixture truth(2, 2);
  truth.weights = {0.75, 0.25};
  truth.means = {{0, 0}, {1.2, 1.2}};
  const Fit result = fit(data, 2);
  check_sound(result);
  CHECK(result.report.loglik > fit(data, 2, plain_em(truth, 3000)).report.loglik - 0.01);
}

BACKEND_TEST_CASE("With no complete row and no shared pattern the fit is the oracle's", "[fit]") {
  Problem problem = generate({.rows = 495, .columns = 12, .components = 1});
  // Each row lacks a different four of the twelve columns.
  int64_t row = 0;
  for (unsigned mask = 0; mask < 1U << 12U; ++mask) {
    if (std::popcount(mask) != 4) continue;
    for (unsigned j = 0; j < 12; ++j) {
      if (((mask >> j) & 1U) != 0) problem.table(row, j) = NAN;
    }
    ++row;
  }
  Reference reference{.next = problem.truth};
  for (int step = 0; step < 100; ++step) reference = oracle(problem.table, reference.next);
  const Fit result = fit(Data(problem.table, device), 1);
  check_sound(result);
  CHECK(std::abs(result.report.loglik - reference.loglik) < 0.01);
  CHECK(difference(result.model.mixture(), reference.next) < 1e-3);
}

BACKEND_TEST_CASE("Wholly missing rows and rows of weight 0 take no part", "[fit]") {
  const Matrix table =
      generate({.rows = 101, .columns = 2, .components = 2, .separation = 6}).table;
  const int64_t extra = GENERATE(690, 100'000);
  const bool weighted = GENERATE(false, true);
  CAPTURE(extra, weighted);
  Vector weights(weighted ? 101 + extra : 0);
  std::fill_n(weights.begin(), weighted ? 101 : 0, 1.0);
  const Data padded(stack(table, Matrix(extra, 2, weighted ? 50 : NAN)), device, GPUEM_F64,
                    weights);
  const Fit expected = fit(Data(table, device), 2);
  const Fit result = fit(padded, 2);
  CHECK(padded.info().weight == 101);
  CHECK(std::abs(result.report.loglik - expected.report.loglik) < 1e-4);
  CHECK(difference(sorted(result.model.mixture()), sorted(expected.model.mixture())) < 1e-3);
}

BACKEND_TEST_CASE("Weight 2 fits as a doubled row does", "[fit]") {
  const Matrix table = generate(kClusters).table;
  std::vector<int64_t> doubled;
  Vector weights(table.rows, 1);
  for (int64_t i = 0; i < table.rows; i += 3) {
    doubled.push_back(i);
    weights[i] = 2;
  }
  const Fit result = fit(Data(table, device, GPUEM_F64, weights), 3);
  const Fit expected = fit(Data(stack(table, table.select(doubled)), device), 3);
  CHECK(std::abs(result.report.loglik - expected.report.loglik) < 1e-4);
  CHECK(difference(sorted(result.model.mixture()), sorted(expected.model.mixture())) < 1e-3);
}

BACKEND_TEST_CASE("Tiny weights do not stop the fit early", "[fit]") {
  const Matrix table = generate(kClusters).table;
  const Fit result = fit(Data(table, device, GPUEM_F64, Vector(table.rows, 1e-9)), 3);
  check_sound(result);
  CHECK(std::abs(1e9 * result.report.loglik - fit(Data(table, device), 3).report.loglik) < 0.01);
}

BACKEND_TEST_CASE("Each start and each seed draws other centres", "[fit]") {
  const Data data(generate(kClusters).table, device);
  // Without iterations the fit returns the best start, which improves as starts are added.
  std::set<double> by_seed;
  int improved = 0;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    FitOptions options = seeded(seed);
    options.max_iterations = 0;
    options.starts = 1;
    const double first = fit(data, 3, options).report.loglik;
    by_seed.insert(first);
    options.starts = 10;
    const Fit best = fit(data, 3, options);
    CHECK(best.report.starts == 10);
    CHECK(best.report.loglik >= first - 1e-6);
    check_usable(data, best);
    improved += static_cast<int>(best.report.loglik > first + 1e-6);
  }
  CHECK(by_seed.size() == 10);
  CHECK(improved >= 7);
}

BACKEND_TEST_CASE("A sample does not lose a small far cluster", "[fit]") {
  const int64_t far = GENERATE(12, 60);
  const uint64_t seed = GENERATE(0, 1, 2);
  CAPTURE(far, seed);
  Matrix table = two_clusters(normal_table(60'000, 2, 6), 30'000, 5, 1);
  const Fit result = fit(Data(two_clusters(table, far, 40, 2), device), 3, seeded(seed));
  check_sound(result);
  const Mixture mixture = sorted(result.model.mixture());
  CHECK(std::abs(mixture.weights[2] * 60'000 - static_cast<double>(far)) < 0.1);
  CHECK(std::abs(mixture.means(1, 0) - 5) < 0.1);
}

BACKEND_TEST_CASE("A sample does not lose a rare column", "[fit]") {
  Problem problem = generate({.rows = 30'000, .columns = 3, .components = 2, .separation = 6});
  for (int64_t i = 60; i < problem.table.rows; ++i) problem.table(i, 2) = NAN;
  const Data data(problem.table, device);
  const Fit result = fit(data, 2);
  check_sound(result);
  CHECK(result.report.loglik > fit(data, 2, starting_at(problem.truth)).report.loglik - 0.02);
}

BACKEND_TEST_CASE("The same seed gives the same bits with any number of threads",
                  "[fit][threads]") {
  const Recipe recipe =
      GENERATE(Recipe{.rows = 12'000, .columns = 4, .components = 3, .missing = 0.2},
               Recipe{.rows = 1500, .columns = 40, .components = 2, .missing = 0.02});
  CAPTURE(recipe);
  const Data data(generate(recipe).table, device);
  FitOptions options = seeded(7);
  options.starts = 4;
  const Fit one = fit(data, recipe.components, options, Call(1));
  for (const int32_t threads : {1, 16}) {
    const Fit again = fit(data, recipe.components, options, Call(threads));
    CHECK(again.model.mixture() == one.model.mixture());
    CHECK(again.trace == one.trace);
  }
}
