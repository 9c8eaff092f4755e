// A few passes through each kernel, small enough for compute-sanitizer's racecheck.
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "inside.hpp"
#include "statistics/structures.hpp"
#include "support/backends.hpp"
#include "support/problems.hpp"

using namespace test;

namespace {

/// Compares an iteration and an imputation with the CPU's. With one multiprocessor, few rows make
/// several stages.
void check_passes(const Matrix& table, const Mixture& truth, int32_t structure) {
  const SmallDevice device;
  device->multiprocessors = 1;
  const Model model = structured(truth, structure);
  const gpuem_array covariances = describe_covariances(truth, structure);
  const auto results = [&](const Data& data) {
    FitOptions options = plain_em(truth, 1);
    const gpuem_array weights = describe(truth.weights);
    const gpuem_array means = describe(truth.means);
    options.start.reset();
    options.start_weights = &weights;
    options.start_means = &means;
    options.start_covariances = &covariances;
    options.covariance = structure;
    return std::pair(fit(data, truth.components(), options).model.mixture(), impute(data, model));
  };
  const auto [next, completed] = results(Data(table, GPUEM_CPU));
  for (const auto& [precision, tolerance] : {std::pair{GPUEM_F64, 1e-10}, {GPUEM_F32, 1e-4}}) {
    const auto [own_next, own_completed] = results(Data(table, GPUEM_CUDA, precision));
    CHECK(difference(own_next, next) < tolerance);
    CHECK(difference(own_completed, completed) < tolerance);
  }
}

void check_passes(const Recipe& recipe, int32_t structure = GPUEM_FULL) {
  CAPTURE(recipe);
  const Problem problem = generate(recipe);
  check_passes(problem.table, problem.truth, structure);
}

void check_diagonal_passes(int64_t rows, int64_t columns, int64_t components,
                           double separation = 1) {
  check_passes({.rows = rows,
                .columns = columns,
                .components = components,
                .missing = 0.1,
                .separation = separation,
                .condition = 2},
               GPUEM_DIAGONAL);
}

}  // namespace

TEST_CASE("Small passes over shared patterns", "[gpu][racecheck]") {
  skip_without_gpu();
  const auto [rows, columns, components] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{3000, 3, 2}, {1500, 7, 3}, {600, 15, 2}, {400, 22, 9}, {400, 32, 2}, {500, 2, 20}}));
  check_passes(
      {.rows = rows, .columns = columns, .components = components, .missing = 0.15, .patterns = 2});
}

TEST_CASE("Small passes over a narrow table's own rows", "[gpu][racecheck]") {
  skip_without_gpu();
  const auto [rows, columns, missing] = GENERATE(
      table<int64_t, int64_t, double>({{1500, 15, 0.3}, {1300, 21, 0.2}, {1200, 30, 0.13}}));
  check_passes({.rows = rows, .columns = columns, .components = 1, .missing = missing});
}

TEST_CASE("Small passes over a wide table", "[gpu][racecheck]") {
  skip_without_gpu();
  check_passes(
      {.rows = 2500, .columns = 33, .components = 2, .missing = 0.3, .patterns = 2, .rare = 0.02});
}

TEST_CASE("Small passes over blocks of each shape", "[gpu][racecheck]") {
  skip_without_gpu();
  const auto [columns, order] =
      GENERATE(table<int64_t, int64_t>({{42, 10}, {42, 20}, {82, 40}, {135, 66}}));
  Problem problem = generate({.rows = 3 * columns, .columns = columns, .components = 1});
  for (int64_t j = 0; j < columns; ++j) problem.table(j < order ? 0 : 1, j) = NAN;
  check_passes(problem.table, problem.truth, GPUEM_FULL);
}

TEST_CASE("Small diagonal passes, fused and staged", "[gpu][racecheck]") {
  skip_without_gpu();
  check_diagonal_passes(2000, 5, 2);
  check_diagonal_passes(700, 600, 7);
}

TEST_CASE("Small diagonal passes as products", "[gpu][racecheck]") {
  skip_without_gpu();
  check_diagonal_passes(3000, 33, 130);
  check_diagonal_passes(1500, 33, 35);
}

TEST_CASE("Small diagonal passes with screening", "[gpu][racecheck]") {
  skip_without_gpu();
  check_diagonal_passes(3000, 33, 130, 60);
}
