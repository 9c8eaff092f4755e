// Undoes label switching: puts the components of a refit in the order of the original's.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "model.hpp"

namespace gpuem {

/// The row for each column, such that the sum of their costs is least. A cost may be +infinity, if
/// those on the diagonal are finite.
std::vector<int> cheapest_assignment(const Eigen::MatrixXd& costs);

/// Finds the order in which the original best explains labelled draws from a refit: that with the
/// least Kullback-Leibler divergence, which no change of units alters.
class Matcher {
 public:
  /// Components whose fixed parts differ are never exchanged. `original` must outlive this.
  Matcher(const Mixture& original, Fixed fixed);

  [[nodiscard]] Mixture matched(const Mixture& refit) const;

 private:
  [[nodiscard]] bool exchangeable(int a, int b) const;
  [[nodiscard]] double cost(const Mixture& refit, int from, int to) const;

  const Mixture& original_;
  Fixed fixed_;
  Mixture inverse_;                // its covariances are the original's precisions
  std::vector<double> constants_;  // of each component's term, in -2 times its logarithm
};

}  // namespace gpuem
