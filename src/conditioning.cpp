#include "conditioning.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <vector>

#include "error.hpp"

namespace gpuem {
namespace {

/// The known columns, and then the others.
std::vector<int> known_first(std::span<const int> known, int columns) {
  std::vector<int> order(known.begin(), known.end());
  for (int j = 0; j < columns; ++j) {
    if (std::ranges::find(known, j) == known.end()) order.push_back(j);
  }
  return order;
}

/// With the known columns first, the covariance has the Cholesky factor [A 0; B C]. The slopes are
/// B inv(A), and the residual covariance is C C', which no cancellation can make indefinite.
bool regress(const Mixture& mixture, int k, std::span<const int> order, Regressions& result) {
  const int64_t d = mixture.columns;
  const int64_t p = result.known_count;
  const int64_t m = d - p;
  Buffer<double> memory(d * d);
  auto factor = Eigen::MatrixXd::Map(memory.data(), d, d);
  for (int64_t j = 0; j < d; ++j) {
    for (int64_t i = j; i < d; ++i) factor(i, j) = mixture.covariance(k, order[j], order[i]);
  }
  if (!cholesky(memory.data(), mixture.columns)) return false;

  auto slopes = Eigen::MatrixXd::Map(&result.distinct_slopes[k * m * p], p, m);  // transposed
  slopes = factor.bottomLeftCorner(m, p).transpose();
  factor.topLeftCorner(p, p).transpose().triangularView<Eigen::Upper>().solveInPlace(slopes);

  auto residual = Eigen::MatrixXd::Map(result.residual.covariance(k), m, m);
  residual.selfadjointView<Eigen::Lower>().rankUpdate(factor.bottomRightCorner(m, m));
  residual.triangularView<Eigen::StrictlyUpper>() = residual.transpose();
  return true;
}

void regress_all(const Mixture& mixture, std::span<const int> order, Regressions& result,
                 Team& team) {
  const int count = mixture.covariance_count();
  result.distinct_slopes.resize(count * result.known_count * result.residual.columns);
  std::vector<char> sound(count);
  team.run(count, count * std::pow(mixture.columns, 3), [&](int64_t k, int) {
    sound[k] = static_cast<char>(regress(mixture, static_cast<int>(k), order, result));
  });
  if (const auto bad = std::ranges::find(sound, 0); bad != sound.end()) {
    fail(Failure::kNotPositiveDefinite, "the covariance of component ", Index{bad - sound.begin()},
         " is too near singular to condition on these columns");
  }
}

}  // namespace

Array Regressions::slopes() const {
  Array view =
      dense(distinct_slopes.data(), kHost, residual.components, residual.columns, known_count);
  if (residual.structure != Structure::kFull) view.strides[0] = 0;
  if (is_diagonal(residual.structure)) view.strides[1] = view.strides[2] = 0;
  return view;
}

Regressions condition(const Mixture& mixture, std::span<const int> known, Team& team) {
  const std::vector<int> order = known_first(known, mixture.columns);
  const int p = static_cast<int>(known.size());
  const int m = mixture.columns - p;
  const bool diagonal = is_diagonal(mixture.structure);
  Regressions result{Mixture(mixture.components, m, mixture.structure), Buffer<double>(1, 0.0), p};
  if (!diagonal) regress_all(mixture, order, result, team);

  const Array slopes = result.slopes();
  const double operations = static_cast<double>(mixture.components) * m * (diagonal ? 1 : p);
  team.run(mixture.components, operations, [&](int64_t task, int) {
    const auto k = static_cast<int>(task);
    for (int i = 0; i < m; ++i) {
      double& intercept = result.residual.mean(k)[i] = mixture.mean(k)[order[p + i]];
      if (diagonal) {
        result.residual.covariance(k)[i] = mixture.covariance(k)[order[p + i]];
      } else {
        for (int j = 0; j < p; ++j) intercept -= slopes(k, i, j) * mixture.mean(k)[known[j]];
      }
    }
  });
  return result;
}

}  // namespace gpuem
