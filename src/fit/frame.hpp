// Coordinates around a mixture, in which an EM step is the gradient of the log-likelihood a row.
//
// With L a component's Cholesky factor, a nearby component has weight w exp(u), mean m + L a and
// factor L T. Its coordinates are u, a, the logarithms of T's diagonal times the root of 2, and the
// rest of T, all times the root of w. The information of complete data is then the identity,
// whatever the units and correlations, and every point is a valid mixture.
#pragma once

#include "fit/workers.hpp"

namespace gpuem {

class Frame {
 public:
  /// A component whose weight is below `least_weight` has no coordinates, and follows plain EM.
  Frame(int components, int columns, double least_weight);

  /// Centres the frame on `origin`, and finds the coordinates of `image`, its EM step.
  void centre(const Mixture& origin, const Mixture& image, Workers workers);

  [[nodiscard]] const Eigen::VectorXd& gradient() const { return gradient_; }

  /// The most that the step moves any component, in that component's standard deviations.
  [[nodiscard]] double reach(const Eigen::VectorXd& step) const;

  /// The sum over columns of variance over conditional variance, averaged over the components.
  /// It is D for independent columns, and measures how much rounding is magnified.
  [[nodiscard]] double conditioning() const { return conditioning_.sum(); }

  /// Whether a component without coordinates is gaining weight.
  [[nodiscard]] bool reviving() const { return reviving_; }

  /// Writes the mixture at `step` to `target`. The other two are those that `centre` was given.
  void move(const Mixture& origin, const Mixture& image, const Eigen::VectorXd& step,
            Mixture& target, Workers workers) const;

 private:
  void centre_component(const Mixture& origin, const Mixture& image, int k, Scratch& scratch);

  int columns_;
  int block_;  // coordinates of one component
  double least_weight_;
  Eigen::MatrixXd factors_;  // side by side
  Eigen::VectorXd scales_;   // the root of each weight, or 0 for a component without coordinates
  Eigen::VectorXd gradient_;
  Eigen::VectorXd conditioning_;
  bool reviving_ = false;
};

}  // namespace gpuem
