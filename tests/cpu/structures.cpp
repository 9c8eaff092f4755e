// Diagonal passes, and tied ones by both methods.
#include "statistics/structures.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "harness.hpp"
#include "support/oracle.hpp"

namespace test {
namespace {

using gpuem::Structure;
using gpuem::Type;
using gpuem::cpu::supported_kernels;

constexpr Structure kOwnCost[] = {Structure::kTied, Structure::kDiagonal};
constexpr std::pair<Type, double> kTolerances[] = {{Type::kF64, 1e-10}, {Type::kF32, 1e-4}};

/// Its rows take all three routes.
constexpr Recipe kMixed{.rows = 1500,
                        .columns = 14,
                        .components = 5,
                        .missing = 0.45,
                        .patterns = 4,
                        .rare = 0.4,
                        .weighted = true,
                        .variety = 0};

Problem generate_as(const Recipe& recipe, Structure structure) {
  Problem problem = generate(recipe);
  problem.truth = constrained(problem.truth, static_cast<int32_t>(structure));
  return problem;
}

/// Only the pooled method leaves a component without a scatter of its own.
bool was_pooled(const Vector& statistics) { return statistics.back() == 0; }

/// Returns the statistics.
Vector check_pass(Prepared& prepared, const Problem& problem, const Reference& expected,
                  double tolerance, const gpuem::Job& job = {}) {
  Vector statistics = prepared.statistics({problem.truth}, job);
  if (!job.assignment) CHECK(difference(statistics[0], expected.loglik) <= tolerance);
  CHECK(difference(prepared.maximise(statistics, problem.truth),
                   constrained(expected.next, static_cast<int32_t>(prepared.structure))) <=
        tolerance);
  return statistics;
}

void check_scores(Prepared& prepared, const Problem& problem, const Reference& expected,
                  double tolerance) {
  Matrix shares(problem.table.rows, problem.truth.components(), NAN);
  Matrix log_densities(shares.rows, shares.columns, NAN);
  prepared.statistics({problem.truth}, {.moments = false,
                                        .outputs = {.responsibilities = view(shares),
                                                    .log_densities = view(log_densities)}});
  CHECK(difference(shares, expected.responsibilities) <= tolerance);
  CHECK(difference(log_densities, expected.log_densities) <= tolerance);
}

}  // namespace

TEST_CASE("Tied and diagonal passes match the oracle on each instruction set", "[cpu]") {
  for (const Recipe& recipe : {
           kMixed,
           Recipe{.rows = 600, .columns = 19, .components = 18, .variety = 0},
           Recipe{.rows = 700, .columns = 8, .components = 35, .missing = 0.3, .variety = 0},
           Recipe{.rows = 600,
                  .columns = 37,
                  .components = 3,
                  .missing = 0.4,
                  .patterns = 3,
                  .variety = 0},
           Recipe{.rows = 150, .columns = 45, .components = 7, .missing = 0.5, .variety = 0},
       }) {
    for (const Structure structure : kOwnCost) {
      const Problem problem = generate_as(recipe, structure);
      const Matrix shares = random_responsibilities(recipe.rows, recipe.components, 1);
      const Reference expected = oracle(problem.table, problem.truth, problem.weights);
      const Reference assigned = oracle(problem.table, problem.truth, problem.weights, &shares);
      for (const auto& kernels : supported_kernels()) {
        for (const auto& [precision, tolerance] : kTolerances) {
          CAPTURE(recipe, structure, kernels.target, precision);
          Prepared prepared(problem, precision, kernels);
          prepared.structure = structure;
          CHECK(was_pooled(check_pass(prepared, problem, expected, tolerance)) ==
                (structure == Structure::kTied));
          check_pass(prepared, problem, assigned, tolerance, {.assignment = {view(shares)}});
          check_scores(prepared, problem, expected, tolerance);
        }
      }
    }
  }
}

TEST_CASE("Tied passes give up pooling before it loses accuracy", "[cpu]") {
  for (const auto& [precision, tolerance] : kTolerances) {
    for (const double condition : {3.0, 300.0}) {
      std::set<bool> methods;
      for (int doublings = 0; doublings < 20; ++doublings) {
        Recipe recipe = kMixed;
        recipe.rows = 500;
        recipe.condition = condition;
        recipe.separation = 3 * std::pow(2, doublings / 2.0);
        CAPTURE(precision, condition, recipe.separation);
        const Problem problem = generate_as(recipe, Structure::kTied);
        const Reference expected = oracle(problem.table, problem.truth, problem.weights);
        Prepared prepared(problem, precision);
        prepared.structure = Structure::kTied;
        methods.insert(was_pooled(check_pass(prepared, problem, expected, tolerance)));
        check_scores(prepared, problem, expected, tolerance);
        if (methods.contains(false)) break;
      }
      CHECK(methods.size() == 2);
    }
  }
}

TEST_CASE("Tight clusters under a wide tied covariance keep their variance", "[cpu]") {
  Problem problem =
      generate_as({.rows = 400, .columns = 12, .components = 4, .separation = 1e5, .variety = 0},
                  Structure::kTied);
  for (double& entry : problem.truth.covariances.values) entry *= 1e10;
  const Matrix shares = one_hot(problem.labels, 4);
  const Reference expected = oracle(problem.table, problem.truth, {}, &shares);
  for (const auto& [precision, tolerance] : kTolerances) {
    Prepared prepared(problem, precision);
    prepared.structure = Structure::kTied;
    check_pass(prepared, problem, expected, tolerance, {.assignment = {view(shares)}});
  }
}

TEST_CASE("Tied and diagonal passes follow known labels and resampling", "[cpu]") {
  const std::uint32_t replicate = 3;
  for (const Structure structure : kOwnCost) {
    CAPTURE(structure);
    const Problem problem = generate_as(kMixed, structure);
    Vector labels(kMixed.rows, NAN);
    for (int64_t i = 0; i < kMixed.rows; i += 3) labels[i] = static_cast<double>(problem.labels[i]);
    const gpuem::Job job{.known = {view(labels)}, .resampling = {7, &replicate}};
    Prepared prepared(problem);
    const Vector full = prepared.statistics({problem.truth}, job);
    const Reference expected{.loglik = full[0], .next = prepared.maximise(full, problem.truth)};
    prepared.structure = structure;
    check_pass(prepared, problem, expected, 1e-10, job);
  }
}

TEST_CASE("A tied or diagonal model's bits depend on neither threads nor other models", "[cpu]") {
  Recipe recipe = kMixed;
  recipe.rows = 20000;
  for (const Structure structure : kOwnCost) {
    const Problem problem = generate_as(recipe, structure);
    std::vector<Mixture> mixtures(4, problem.truth);
    mixtures[0].covariance(0, 5, 5) = -1;
    mixtures[2].means(1, 0) += 1e4;
    for (const auto& [precision, tolerance] : kTolerances) {
      CAPTURE(structure, precision);
      Prepared alone(problem, precision);
      Prepared together(problem, precision, supported_kernels().front(), 5);
      alone.structure = together.structure = structure;
      const Vector all = together.statistics(mixtures);
      CHECK(std::isnan(all[0]));
      for (int64_t model = 1; model < 4; ++model) {
        const Vector own = alone.statistics({mixtures[model]});
        CHECK(all[model] == own[0]);
        CHECK(std::equal(own.begin() + 1, own.end(),
                         all.begin() + 4 + model * (std::ssize(own) - 1)));
      }
    }
  }
}

TEST_CASE("An illegal assignment reaches the masses of a tied or diagonal pass", "[cpu]") {
  for (const Structure structure : kOwnCost) {
    const Problem problem = generate_as(kMixed, structure);
    Prepared prepared(problem);
    prepared.structure = structure;
    Vector labels(problem.labels.begin(), problem.labels.end());
    for (int64_t row = 0; row < 60; ++row) {
      CAPTURE(structure, row);
      labels[row] = -1;
      CHECK(std::isnan(
          prepared.statistics({problem.truth}, {.assignment = {view(labels), true}})[1]));
      labels[row] = 0;
    }
  }
}

}  // namespace test
