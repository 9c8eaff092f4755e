// Models: their parameters, and draws from them.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numbers>

#include "support/handles.hpp"
#include "support/oracle.hpp"
#include "support/problems.hpp"

namespace test {
namespace {

Mixture random_mixture(int64_t components, int64_t columns) {
  return generate({.rows = 1, .columns = columns, .components = components}).truth;
}

}  // namespace

TEST_CASE("A model gives back its parameters bit for bit", "[models]") {
  const Mixture mixture = random_mixture(5, 7);
  const Model model(mixture);
  CHECK(model.mixture() == mixture);
  CHECK(model.info().components == 5);
  CHECK(model.info().columns == 7);
  CHECK(model.info().parameters == 4 + 5 * 7 + 5 * 28);
  CHECK(model.flags().empty());

  Matrix means(5, 7);
  const gpuem_array array = describe(means);
  REQUIRE(gpuem_model_get(model.get(), nullptr, &array, nullptr, nullptr) == GPUEM_OK);
  CHECK(means == mixture.means);
}

TEST_CASE("A model forgives the rounding of f32, and removes it", "[models]") {
  Mixture mixture = random_mixture(3, 4);
  mixture.weights[0] += 1e-7;
  mixture.covariance(2, 0, 3) += 1e-8;
  const Mixture held = Model(mixture).mixture();
  CHECK(difference(held, mixture) <= 1e-6);
  CHECK(difference(held.weights[0] + held.weights[1] + held.weights[2], 1) <= 1e-15);
  CHECK(held.covariance(2, 0, 3) == held.covariance(2, 3, 0));
}

TEST_CASE("Draws have the model's weights, means and covariances", "[models]") {
  constexpr int64_t kDraws = 30'000;
  for (const int64_t columns : {1, 2, 9}) {
    CAPTURE(columns);
    const Mixture mixture = random_mixture(3, columns);
    const Sample drawn = sample(Model(mixture), kDraws, columns);
    const Matrix shares = one_hot(drawn.labels, 3);
    // A variance is the least certain moment. Allow 4.5 of its standard errors.
    const double limit = 4.5 * std::sqrt(2 / (kDraws * std::ranges::min(mixture.weights)));
    CHECK(difference(oracle(drawn.rows, mixture, {}, &shares).next, mixture) <= limit);
  }
}

TEST_CASE("Draws are normal, and neighbours are uncorrelated", "[models]") {
  constexpr int64_t kDraws = 40'000;
  Vector values = sample(Model(Mixture(1, 2)), kDraws / 2, 5).rows.values;
  double products = 0;
  for (int64_t i = 2; i < kDraws; ++i) products += values[i] * values[i - 2];
  CHECK(std::abs(products) <= 4 * std::sqrt(kDraws));

  std::ranges::sort(values);
  double kolmogorov = 0;
  for (int64_t i = 0; i < kDraws; ++i) {
    const double below = std::erfc(-values[i] / std::numbers::sqrt2) / 2;
    kolmogorov = std::max(kolmogorov, difference(below, static_cast<double>(i) / kDraws));
  }
  CHECK(kolmogorov <= 1.95 / std::sqrt(kDraws));  // the test's 0.1% level
}

TEST_CASE("Draws depend on the seed alone", "[models]") {
  const Model model(random_mixture(3, 4));
  const Sample first = sample(model, 5000, 7, Call(1));
  const Sample again = sample(model, 5000, 7, Call(16));
  CHECK(first.rows == again.rows);
  CHECK(first.labels == again.labels);
  CHECK(first.rows != sample(model, 5000, 8).rows);
  CHECK(first.rows != sample(model, 5000, 7 + (uint64_t{1} << 32U)).rows);
}

TEST_CASE("A component of weight 0 is never drawn", "[models]") {
  Mixture mixture(3, 1);
  mixture.weights = {0, 1, 0};
  Call from_one;
  from_one.index_base = 1;
  CHECK(sample(Model(mixture), 2000, 1).labels == Labels(2000, 1));
  CHECK(sample(Model(mixture), 2000, 1, from_one).labels == Labels(2000, 2));
}

}  // namespace test
