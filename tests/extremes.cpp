// Single steps on inputs at the edge of what is legal.
#include <algorithm>
#include <cmath>
#include <utility>

#include "support/backends.hpp"
#include "support/handles.hpp"
#include "support/oracle.hpp"
#include "support/precisions.hpp"
#include "support/problems.hpp"

namespace test {
namespace {

/// How far the rows' sums are from 1.
double excess(const Matrix& responsibilities) {
  Vector sums(responsibilities.rows);
  for (int64_t i = 0; i < responsibilities.rows; ++i) {
    for (int64_t k = 0; k < responsibilities.columns; ++k) sums[i] += responsibilities(i, k);
  }
  return difference(sums, Vector(sums.size(), 1));
}

void check_log_domain(const Matrix& table, const Mixture& mixture, int32_t device) {
  const Reference expected = oracle(table, mixture);
  const Model model(mixture);
  for (const int32_t precision : kPrecisions) {
    CAPTURE(precision);
    const Data data(table, device, precision);
    const Posterior posterior = estep(data, model);
    CHECK(difference(log_densities(data, model), expected.log_densities) <= tolerance(precision));
    CHECK(difference(posterior.loglik, expected.loglik) <= tolerance(precision));
    CHECK(excess(posterior.responsibilities) <= (precision == GPUEM_F64 ? 1e-14 : 1e-6));
    CHECK(std::ranges::min(posterior.responsibilities.values) >= 0);
  }
}

Mixture step(const Data& data, const Mixture& mixture) {
  return fit(data, mixture.components(), plain_em(mixture, 1)).model.mixture();
}

void check_against_oracle(const Problem& problem, int32_t device, int32_t precision, double limit) {
  const Reference expected = oracle(problem.table, problem.truth);
  const Data data(problem.table, device, precision);
  const Posterior posterior = estep(data, Model(problem.truth));
  CHECK(difference(posterior.responsibilities, expected.responsibilities) <= limit);
  CHECK(difference(posterior.loglik, expected.loglik) <= limit);
  CHECK(difference(step(data, problem.truth), expected.next) <= limit);
}

/// Multiplies column j by `scales[j]` and adds `shift`, in the table and the mixture alike.
Problem transformed(Problem problem, const Vector& scales, double shift, int32_t precision) {
  const int64_t d = problem.table.columns;
  for (int64_t cell = 0; cell < std::ssize(problem.table.values); ++cell) {
    double& value = problem.table.values[cell];
    value = value * scales[cell % d] + shift;
    if (precision == GPUEM_F32) value = static_cast<float>(value);
  }
  for (int64_t k = 0; k < problem.truth.components(); ++k) {
    for (int64_t a = 0; a < d; ++a) {
      problem.truth.means(k, a) = problem.truth.means(k, a) * scales[a] + shift;
      for (int64_t b = 0; b < d; ++b) problem.truth.covariance(k, a, b) *= scales[a] * scales[b];
    }
  }
  return problem;
}

/// One recipe with few patterns, and one in which nearly every row has its own.
constexpr Recipe kRecipes[] = {{.rows = 600, .columns = 3, .components = 3, .missing = 0.2},
                               {.rows = 400, .columns = 18, .components = 2, .missing = 0.2}};

}  // namespace

BACKEND_TEST_CASE("Far rows get finite log-densities and responsibilities", "[extremes]") {
  for (const Recipe& recipe : kRecipes) {
    for (const double distance : {40.0, 1e6}) {
      CAPTURE(recipe, distance);
      Problem problem = generate(recipe);
      for (int64_t i = 0; i < problem.table.rows; i += 7) {
        for (int64_t j = 0; j < recipe.columns; ++j) {
          problem.table(i, j) = static_cast<float>(problem.table(i, j) + distance);
        }
      }
      check_log_domain(problem.table, problem.truth, device);
    }
  }
}

BACKEND_TEST_CASE("Tiny covariances in 70 columns do not underflow or overflow", "[extremes]") {
  constexpr int64_t kColumns = 70;
  Mixture mixture(2, kColumns);
  for (double& value : mixture.covariances.values) value *= 1e-10;
  mixture.means(1, 0) = 2e-5;
  // Rows among the components, whose densities overflow, and rows 1e5 deviations away.
  for (const double spread : {1e-5, 1.0}) {
    CAPTURE(spread);
    const Problem problem = generate({.rows = 80,
                                      .columns = kColumns,
                                      .components = 1,
                                      .missing = 0.1,
                                      .patterns = 2,
                                      .rare = 0.3});
    check_log_domain(transformed(problem, Vector(kColumns, spread), 0, GPUEM_F32).table, mixture,
                     device);
  }
}

BACKEND_TEST_CASE("A step is as accurate in any units", "[extremes]") {
  for (const Recipe& recipe : kRecipes) {
    for (const double scale : {1e-6, 1e6, 1e-60, 1e60}) {
      Vector scales(recipe.columns, 1);
      scales[0] = scale;
      scales[2] = std::sqrt(1 / scale);
      for (const int32_t precision : kPrecisions) {
        CAPTURE(recipe, scale, precision);
        // The largest scales fit no f32, so there the library must choose f64.
        const int32_t stored = std::abs(std::log10(scale)) < 10 ? precision : GPUEM_F64;
        check_against_oracle(transformed(generate(recipe), scales, 0, stored), device, precision,
                             tolerance(stored));
      }
    }
  }
}

BACKEND_TEST_CASE("A step is accurate far from the origin", "[extremes]") {
  for (const Recipe& recipe : kRecipes) {
    INFO(recipe);
    const Vector scales(recipe.columns, 1);
    // Means near 1e9 are spaced 1.2e-7 apart, which is 5e-7 standard deviations here.
    check_against_oracle(transformed(generate(recipe), scales, 1e9, GPUEM_F64), device, GPUEM_F64,
                         1e-6);
    check_against_oracle(transformed(generate(recipe), scales, 1e4, GPUEM_F32), device, GPUEM_F32,
                         tolerance(GPUEM_F32));
  }
}

BACKEND_TEST_CASE("A step is accurate for clusters far apart", "[extremes]") {
  for (Recipe recipe : kRecipes) {
    for (const int32_t precision : kPrecisions) {
      recipe.separation = precision == GPUEM_F64 ? 1e6 : 1e4;
      CAPTURE(recipe, precision);
      // As above, the spacing of the means sets the limit in f64.
      check_against_oracle(generate(recipe), device, precision,
                           precision == GPUEM_F64 ? 1e-9 : tolerance(precision));
    }
  }
}

BACKEND_TEST_CASE("On complete data, an M-step does not depend on the model", "[extremes]") {
  const Problem problem = transformed(generate({.rows = 300, .columns = 3, .components = 2}),
                                      {1, 1, 1}, 1e3, GPUEM_F32);
  const Matrix shares = one_hot(problem.labels, 2);
  const Mixture expected = oracle(problem.table, problem.truth, {}, &shares).next;
  for (const int32_t precision : kPrecisions) {
    const Data data(problem.table, device, precision);
    CHECK(difference(mstep(data, Model(Mixture(2, 3)), describe(problem.labels)).mixture(),
                     expected) <= tolerance(precision));
  }
}

BACKEND_TEST_CASE("Weight 2 is a doubled row, and weight 0 a dropped one", "[extremes]") {
  for (const Recipe& recipe : kRecipes) {
    INFO(recipe);
    const Problem problem = generate(recipe);
    Vector weights;
    Labels repeated;
    for (int64_t i = 0; i < recipe.rows; ++i) {
      weights.push_back(static_cast<double>(i % 3));
      repeated.insert(repeated.end(), i % 3, i);
    }
    const Data weighted(problem.table, device, GPUEM_F64, weights);
    const Data plain(problem.table.select(repeated), device);
    const Model model(problem.truth);
    CHECK(weighted.info().weight == plain.info().weight);
    CHECK(difference(loglik(weighted, model), loglik(plain, model)) <= 1e-13);
    CHECK(difference(step(weighted, problem.truth), step(plain, problem.truth)) <= 1e-12);
  }
}

BACKEND_TEST_CASE("A step does not depend on the scale of the row weights", "[extremes]") {
  for (const Recipe& recipe : kRecipes) {
    const Problem problem = generate(recipe);
    const Reference expected = oracle(problem.table, problem.truth);
    const Model model(problem.truth);
    for (const double weight : {1e-60, 1e-7, 1e9, 1e60}) {
      for (const int32_t precision : kPrecisions) {
        CAPTURE(recipe, weight, precision);
        const Data data(problem.table, device, precision, Vector(recipe.rows, weight));
        CHECK(difference(loglik(data, model) / weight, expected.loglik) <= tolerance(precision));
        CHECK(difference(mstep(data, model, describe(expected.responsibilities)).mixture(),
                         expected.next) <= tolerance(precision));
      }
    }
  }
}

BACKEND_TEST_CASE("Wholly missing rows get the mixing weights, and add nothing", "[extremes]") {
  Mixture mixture(2, 2);
  mixture.weights = {0.25, 0.75};
  mixture.means = {{0, 4}, {4, 8}};
  const Model model(mixture);
  const Data data(Matrix(690, 2, NAN), device);
  const auto each_row = [](const Matrix& row) { return row.select(Labels(690, 0)); };
  CHECK(data.info().usable_rows == 0);
  CHECK(data.info().weight == 0);
  CHECK(std::abs(loglik(data, model)) <= 1e-12);
  CHECK(difference(estep(data, model).responsibilities, each_row({{0.25, 0.75}})) <= 1e-15);
  CHECK(difference(log_densities(data, model), each_row({{0, 0}})) == 0);
  CHECK(difference(densities(data, model), each_row({{1, 1}})) == 0);
  CHECK(difference(impute(data, model), each_row({{3, 7}})) <= 1e-15);
  CHECK(predict(data, model).labels == Labels(690, 1));
}

BACKEND_TEST_CASE("A component of weight 0 takes no row, and keeps its parameters", "[extremes]") {
  for (const Recipe& recipe : kRecipes) {
    Problem problem = generate(recipe);
    Mixture& mixture = problem.truth;
    mixture.weights[1] += std::exchange(mixture.weights[0], 0);
    const Reference expected = oracle(problem.table, mixture);
    const Model model(mixture);
    for (const int32_t precision : kPrecisions) {
      CAPTURE(recipe, precision);
      const Data data(problem.table, device, precision);
      const Matrix shares = estep(data, model).responsibilities;
      CHECK(difference(shares, expected.responsibilities) <= tolerance(precision));
      CHECK(difference(log_densities(data, model), expected.log_densities) <= tolerance(precision));
      CHECK(difference(mstep(data, model, describe(shares)).mixture(), expected.next) <=
            tolerance(precision));
    }
  }
}

BACKEND_TEST_CASE("Of equally probable components, the first is the label", "[extremes]") {
  const Data data(generate(kRecipes[0]).table, device);
  CHECK(predict(data, Model(Mixture(37, 3))).labels == Labels(kRecipes[0].rows, 0));
}

}  // namespace test
