#include "checks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace test {

Matrix normal_table(int64_t rows, int64_t columns, uint64_t seed) {
  Random random(seed);
  Matrix table(rows, columns);
  for (double& value : table.values) value = random.normal();
  return table;
}

void hide(Matrix& table, double share, uint64_t seed) {
  Random random(seed);
  for (double& value : table.values) {
    if (random.uniform() < share) value = NAN;
  }
}

Matrix stack(Matrix top, const Matrix& bottom) {
  top.values.insert(top.values.end(), bottom.values.begin(), bottom.values.end());
  top.rows += bottom.rows;
  return top;
}

Mixture sorted(const Mixture& mixture) {
  std::vector<int64_t> order(mixture.components());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t k) { return mixture.means(k, 0); });
  Mixture result = mixture;
  std::ranges::transform(order, result.weights.begin(),
                         [&](int64_t k) { return mixture.weights[k]; });
  result.means = mixture.means.select(order);
  result.covariances = mixture.covariances.select(order);
  return result;
}

FitOptions seeded(uint64_t seed, double tolerance) {
  FitOptions options;
  options.seed = seed;
  options.tolerance = tolerance;
  return options;
}

FitOptions starting_at(const Mixture& start, double tolerance) {
  FitOptions options = seeded(0, tolerance);
  options.start = start;
  return options;
}

FitOptions of_type(int32_t structure, FitOptions options) {
  options.covariance = structure;
  return options;
}

Fit fit_from(const Data& data, const Mixture& start, FitOptions options) {
  const MixtureArrays arrays = describe(start);
  const gpuem_array covariances = describe_covariances(start, options.covariance);
  options.start.reset();
  options.start_weights = &arrays.weights;
  options.start_means = &arrays.means;
  options.start_covariances = &covariances;
  return fit(data, start.components(), options);
}

Problem generate(const Recipe& recipe, int32_t structure) {
  Problem problem = generate(recipe);
  const Model truth = structured(problem.truth, structure);
  Sample drawn = sample(truth, recipe.rows, recipe.seed);
  hide(drawn.rows, recipe.missing, recipe.seed);
  return {std::move(drawn.rows), std::move(problem.weights), std::move(drawn.labels),
          truth.mixture()};
}

std::vector<gpuem_flag> flags_of(const Model& model, int32_t kind) {
  std::vector<gpuem_flag> flags = model.flags();
  std::erase_if(flags, [&](const gpuem_flag& flag) { return flag.kind != kind; });
  return flags;
}

void check_sound(const Fit& result) {
  CHECK(result.report.stop == GPUEM_CONVERGED);
  for (const gpuem_flag& flag : result.model.flags()) FAIL_CHECK(flag.message);
}

void check_usable(const Data& data, const Fit& result) {
  const bool single = data.info().precision == GPUEM_F32;
  Mixture mixture = result.model.mixture();
  if (single) {
    for (double& value : mixture.covariances.values) value = static_cast<float>(value);
  }
  CHECK_NOTHROW(Model(mixture));
  CHECK(difference(result.report.loglik, loglik(data, result.model)) < (single ? 1e-2 : 1e-6));
}

}  // namespace test
