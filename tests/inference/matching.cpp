// Matching the components of a refit to those of the original.
#include "inference/matching.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <numeric>

#include "support/problems.hpp"

using namespace gpuem;

namespace {

/// A component in two columns, whose units are 1e12 apart.
struct Component {
  double weight;
  double mean[2];
  double variance;
};

Mixture mixture_of(Structure structure, const std::vector<Component>& components) {
  const double units[] = {structure == Structure::kSpherical ? 1e6 : 1e-6, 1e6};
  Mixture mixture(static_cast<int>(components.size()), 2, structure);
  for (int k = 0; k < mixture.components; ++k) {
    mixture.weights[k] = components[k].weight;
    const double variance = structure == Structure::kTied ? 1 : components[k].variance;
    for (int64_t j = 0; j < 2; ++j) {
      mixture.mean(k)[j] = components[k].mean[j] * units[j];
      mixture.covariance(k)[is_diagonal(structure) ? j : 3 * j] = variance * units[j] * units[j];
    }
  }
  return mixture;
}

bool operator==(const Mixture& a, const Mixture& b) {
  return a.weights == b.weights && a.means == b.means && a.covariances == b.covariances;
}

}  // namespace

TEST_CASE("The cheapest assignment is the one that trying all finds", "[inference]") {
  test::Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const int size = 1 + trial % 6;
    Eigen::MatrixXd costs(size, size);
    for (int i = 0; i < size; ++i) {
      for (int j = 0; j < size; ++j) {
        const bool barred = i != j && random.uniform() < 0.2;
        costs(i, j) = barred ? HUGE_VAL : static_cast<double>(random.integer(-9, 9));
      }
    }
    const auto total = [&](const std::vector<int>& rows) {
      double sum = 0;
      for (int j = 0; j < size; ++j) sum += costs(rows[j], j);
      return sum;
    };
    std::vector<int> rows(size);
    std::iota(rows.begin(), rows.end(), 0);
    double least = total(rows);
    while (std::ranges::next_permutation(rows).found) least = std::min(least, total(rows));
    const std::vector<int> found = cheapest_assignment(costs);
    REQUIRE(std::ranges::is_permutation(found, rows));
    REQUIRE(total(found) == least);
  }
}

TEST_CASE("Switched components are put back, whatever the units", "[inference]") {
  const Structure structure =
      GENERATE(Structure::kFull, Structure::kTied, Structure::kDiagonal, Structure::kSpherical);
  // They differ in the column with small units, and the refit strays in that with large ones.
  const Mixture original =
      mixture_of(structure, {{0.3, {0, 0}, 1}, {0.3, {5, 0.5}, 1}, {0.4, {0, 0}, 9}});
  const std::vector<Component> refit = {{0.35, {0, 0.5}, 1}, {0.25, {5, 0}, 2}, {0.4, {0, 0}, 7}};
  std::vector<int> order = {0, 1, 2};
  while (std::ranges::next_permutation(order).found) {
    const Mixture switched =
        mixture_of(structure, {refit[order[0]], refit[order[1]], refit[order[2]]});
    const bool restored = Matcher(original, {}).matched(switched) == mixture_of(structure, refit);
    CHECK(restored);
  }
}

TEST_CASE("Components whose fixed parts differ keep their places", "[inference]") {
  const Mixture original = mixture_of(Structure::kFull, {{0.4, {0, 0}, 1}, {0.6, {5, 0}, 1}});
  const Mixture refit = mixture_of(Structure::kFull, {{0.4, {5, 0}, 1}, {0.6, {0, 0}, 1}});
  CHECK(Matcher(original, {.weights = true}).matched(refit).weights[0] == 0.4);
  CHECK(Matcher(original, {.covariances = true}).matched(refit).weights[0] == 0.6);
}
