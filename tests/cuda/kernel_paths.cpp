// Steers problems into each kernel, checks from the plan that they got there, and compares every
// operation with the oracle.
#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>
#include <set>

#include "cuda/plan.hpp"
#include "inside.hpp"
#include "jobs.hpp"
#include "support/backends.hpp"
#include "support/handles.hpp"
#include "support/oracle.hpp"
#include "support/problems.hpp"

using namespace test;
using gpuem::cuda::Plan;
using gpuem::cuda::Step;
using gpuem::kernels::Kind;

namespace {

Plan plan_of(const Data& data, const Recipe& recipe) {
  const gpuem::Shape shape{1, static_cast<int>(recipe.components),
                           static_cast<int>(recipe.columns)};
  return make_plan(rows_of(data).chunks(), {shape}, gpuem::cuda::device(0));
}

/// The block capacities of one kind of row.
std::set<int> capacities(const Plan& plan, Kind kind) {
  std::set<int> found;
  for (const Step& step : plan.steps) {
    for (const auto& segment : step.segments) {
      if (segment.kind == kind) found.insert(segment.capacity);
    }
  }
  return found;
}

/// Compares an iteration, the per-row results and an M-step with the oracle, in both precisions,
/// and hands each plan to `inspect`.
template <class Inspect>
void check_against_oracle(const Recipe& recipe, const Problem& problem, Inspect inspect) {
  const Reference expected = oracle(problem.table, problem.truth, problem.weights);
  const Model model(problem.truth);
  for (const int32_t precision : {GPUEM_F64, GPUEM_F32}) {
    CAPTURE(recipe, precision);
    const double tolerance = precision == GPUEM_F64 ? 1e-10 : 1e-4;
    const Data data(problem.table, GPUEM_CUDA, precision, problem.weights);
    inspect(plan_of(data, recipe));
    const Fit step = fit(data, recipe.components, plain_em(problem.truth, 1));
    CHECK(difference(step.trace.front(), expected.loglik) < tolerance);
    CHECK(difference(step.model.mixture(), expected.next) < tolerance);
    CHECK(fit(data, recipe.components, plain_em(problem.truth, 1)).model.mixture() ==
          step.model.mixture());
    CHECK(difference(estep(data, model).responsibilities, expected.responsibilities) < tolerance);
    CHECK(difference(log_densities(data, model), expected.log_densities) < tolerance);
    CHECK(difference(impute(data, model), expected.imputed) < tolerance);
    CHECK(difference(mstep(data, model, describe(expected.responsibilities)).mixture(),
                     expected.next) < tolerance);
    check_against_cpu(data, problem, tolerance);
  }
}

/// Leaves `observed` of the row's values, chosen at random.
void thin_row(Matrix& table, int64_t row, int64_t observed, Random& random) {
  std::vector<int64_t> columns(table.columns);
  std::iota(columns.begin(), columns.end(), 0);
  for (int64_t i = 0; i < table.columns - observed; ++i) {
    std::swap(columns[i], columns[random.integer(i, table.columns - 1)]);
    table(row, columns[i]) = NAN;
  }
}

}  // namespace

TEST_CASE("Shared patterns of a narrow table, fused and in two launches", "[gpu][paths]") {
  skip_without_gpu();
  const auto [columns, components] = GENERATE(table<int64_t, int64_t>({{1, 1},
                                                                       {3, 10},
                                                                       {4, 5},
                                                                       {5, 2},
                                                                       {8, 4},
                                                                       {13, 3},
                                                                       {20, 7},
                                                                       {24, 9},
                                                                       {32, 1},
                                                                       {32, 8},
                                                                       {7, 70}}));
  const Recipe recipe{.rows = 3000,
                      .columns = columns,
                      .components = components,
                      .missing = 0.2,
                      .patterns = 6,
                      .weighted = columns % 2 == 1};
  check_against_oracle(recipe, generate(recipe), [&](const Plan& plan) {
    CHECK(plan.all_fused() == (recipe.components <= gpuem::kernels::kNarrowWarps));
    CHECK(capacities(plan, Kind::kShared).size() == 1);
  });
}

TEST_CASE("Blocks that take several stages and several patterns", "[gpu][paths]") {
  skip_without_gpu();
  const SmallDevice device;
  device->multiprocessors = 1;
  const auto [columns, rare] =
      GENERATE(table<int64_t, double>({{2, 0}, {6, 0}, {16, 0.6}, {30, 0.4}}));
  const Recipe recipe{.rows = 5000,
                      .columns = columns,
                      .components = 3,
                      .missing = 0.3,
                      .patterns = 5,
                      .rare = rare};
  check_against_oracle(recipe, generate(recipe), [&](const Plan& plan) {
    CHECK(plan.pieces.size() > plan.dividers.size() - plan.steps.size());
    CHECK(plan.has(Kind::kMissingSide) == (recipe.rare > 0));
  });
}

TEST_CASE("Rows with their own pattern in a narrow table", "[gpu][paths]") {
  skip_without_gpu();
  const auto [columns, components] =
      GENERATE(table<int64_t, int64_t>({{15, 2}, {23, 5}, {32, 1}, {32, 8}, {27, 11}}));
  const Recipe recipe{
      .rows = 2500, .columns = columns, .components = components, .weighted = columns % 2 == 1};
  Problem problem = generate(recipe);
  Random random(2);
  for (int64_t row = 0; row < recipe.rows; ++row) {
    thin_row(problem.table, row, row % (recipe.columns + 1), random);
  }
  check_against_oracle(recipe, problem, [&](const Plan& plan) {
    CHECK(capacities(plan, Kind::kMissingSide).size() >= 4);
    CHECK(capacities(plan, Kind::kObservedSide).size() >= 4);
  });
}

TEST_CASE("Every block size on both sides of a wide table", "[gpu][paths]") {
  skip_without_gpu();
  const Recipe recipe{.rows = 750, .columns = 300, .components = 2, .separation = 1, .variety = 0};
  Problem problem = generate(recipe);
  Random random(3);
  std::set<int> expected;
  int64_t row = 0;
  for (int order = 1; order <= 136; order += order < 32 ? 1 : 7) {
    expected.insert(gpuem::kernels::block_capacity(order));
    thin_row(problem.table, row++, order, random);
    thin_row(problem.table, row++, recipe.columns - order, random);
  }
  REQUIRE(expected.size() == 18);  // one kernel each, and the last factored in memory
  check_against_oracle(recipe, problem, [&](const Plan& plan) {
    CHECK(capacities(plan, Kind::kMissingSide) == expected);
    CHECK(capacities(plan, Kind::kObservedSide) == expected);
  });
}

TEST_CASE("Blocks so large that cuSOLVER factors them", "[gpu][paths]") {
  skip_without_gpu();
  const Recipe recipe{.rows = 850, .columns = 420, .components = 1, .separation = 1, .variety = 0};
  Problem problem = generate(recipe);
  Random random(3);
  const int order = gpuem::kernels::kLargestCholesky + 1;
  thin_row(problem.table, 0, order, random);
  thin_row(problem.table, 1, recipe.columns - order, random);
  check_against_oracle(recipe, problem, [&](const Plan& plan) {
    const std::set<int> expected{gpuem::kernels::block_capacity(order)};
    CHECK(capacities(plan, Kind::kMissingSide) == expected);
    CHECK(capacities(plan, Kind::kObservedSide) == expected);
  });
}

TEST_CASE("Complete, shared and own rows of a wide table", "[gpu][paths]") {
  skip_without_gpu();
  const auto [columns, components] =
      GENERATE(table<int64_t, int64_t>({{33, 1}, {47, 4}, {56, 3}, {64, 2}, {75, 2}, {88, 1}}));
  const Recipe recipe{
      .rows = 3000, .columns = columns, .components = components, .weighted = columns % 2 == 1};
  Problem problem = generate(recipe);
  Random random(4);
  for (int64_t row = 0; row < recipe.rows; ++row) {
    if (row % 20 == 0) continue;
    Random shared(row % 3);
    const int64_t observed = recipe.columns - (row % 20 == 1 ? 3 : 14 + 3 * (row % 3));
    thin_row(problem.table, row, observed, row % 20 == 1 ? random : shared);
  }
  check_against_oracle(recipe, problem, [&](const Plan& plan) {
    CHECK(std::ranges::count(plan.steps, true, &Step::own_factors) == 1);
    CHECK(std::ranges::count(plan.steps, Kind::kShared, &Step::kind) == 2);
    CHECK(plan.has(Kind::kMissingSide));
  });
}

TEST_CASE("Only well-conditioned components take the shortcut to their distances", "[gpu][paths]") {
  skip_without_gpu();
  const Recipe recipe{.rows = 600, .columns = 40, .components = 2, .missing = 0.1};
  Problem problem = generate(recipe);
  // Component 0 has independent columns. In component 1, two nearly agree.
  const double noise = 1e-4;
  for (int64_t k = 0; k < 2; ++k) {
    for (int64_t i = 0; i < recipe.columns; ++i) {
      for (int64_t j = 0; j < recipe.columns; ++j)
        problem.truth.covariance(k, i, j) = i == j ? 1 : 0;
    }
  }
  problem.truth.covariance(1, 0, 1) = problem.truth.covariance(1, 1, 0) = 1;
  problem.truth.covariance(1, 1, 1) += noise * noise;
  for (int64_t row = 0; row < recipe.rows; ++row) {
    const double shift = problem.truth.means(1, 1) - problem.truth.means(1, 0);
    if (problem.labels[row] == 1) {
      problem.table(row, 0) = row % 2 == 0 ? 0.5 : problem.table(row, 0);
      problem.table(row, 1) = row % 2 == 0 ? NAN : problem.table(row, 0) + shift;
    }
  }
  const Data data(problem.table, GPUEM_CUDA);
  CHECK(plan_of(data, recipe).has(Kind::kMissingSide));
  const Fit none = fit(data, 2, plain_em(problem.truth, 0));
  CHECK(difference(none.report.loglik, loglik(data, Model(problem.truth))) < 1e-13);
}

TEST_CASE("Several chunks and batches, and the shared memory of an sm_75", "[gpu][paths]") {
  skip_without_gpu();
  const SmallDevice device;
  device->chunk_rows = 2100;
  device->workspace_bytes = 1 << 16;
  device->shared_bytes = 63 << 10;
  const auto [columns, components] = GENERATE(table<int64_t, int64_t>({{32, 8}, {36, 2}}));
  const Recipe recipe{.rows = 5000,
                      .columns = columns,
                      .components = components,
                      .missing = 0.45,
                      .patterns = 2,
                      .rare = 0.55,
                      .weighted = true};
  check_against_oracle(recipe, generate(recipe), [&](const Plan& plan) {
    CHECK(plan.steps.back().batch.first_row == 4200);
    CHECK(std::ranges::count(plan.steps, Kind::kMissingSide, &Step::kind) > 3);
  });
}

TEST_CASE("The models of a pass do not affect one another", "[gpu][paths]") {
  skip_without_gpu();
  const auto [columns, components] =
      GENERATE(table<int64_t, int64_t>({{4, 3}, {20, 2}, {20, 10}, {40, 2}}));
  const Recipe recipe{.rows = 3000,
                      .columns = columns,
                      .components = components,
                      .missing = 0.4,
                      .patterns = 1,
                      .rare = 0.5};
  const Problem problem = generate(recipe);
  const Data data(problem.table, GPUEM_CUDA);
  const Model first(problem.truth);
  const Model last(oracle(problem.table, problem.truth).next);
  gpuem::Mixture broken = first.get()->mixture;
  broken.covariances[0] = -1;
  gpuem::Context context{nullptr, gpuem::Team(1)};
  const gpuem::Shape shape{3, static_cast<int>(components), static_cast<int>(columns)};
  const auto engine = rows_of(data).engine({shape}, context);
  const gpuem::Mixture* const mixtures[] = {&first.get()->mixture, &broken, &last.get()->mixture};
  engine->start(mixtures);
  const gpuem::Statistics together = engine->finish();
  for (const int m : {0, 2}) {
    const auto single = rows_of(data).engine({{1, shape.components, shape.columns}}, context);
    const gpuem::Statistics alone = single->run(*mixtures[m]);
    const double* const moments = together.moments(m * shape.components);
    CHECK(difference(together.loglik(m), alone.loglik(0)) < 1e-12);
    CHECK(difference(Vector(moments, moments + alone.size() - 1),
                     Vector(alone.moments(0), alone.data + alone.size())) < 1e-10);
  }
}
