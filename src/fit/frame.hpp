// Coordinates around a mixture, in which an EM step is the gradient of the log-likelihood a row.
//
// With L a component's Cholesky factor, a nearby component has weight w exp(u), mean m + L a and
// factor L T. Its coordinates are u, a, the logarithms of T's diagonal times the root of 2, and the
// rest of T, all times the root of w. The information of complete data is then the identity,
// whatever the units and correlations, and every point is a valid mixture.
//
// T is diagonal if the covariances are, and has one coordinate if they are spherical. Tied
// components share one T, with weight 1, whose coordinates come last.
#pragma once

#include "fit/workers.hpp"

namespace gpuem {

class Frame {
 public:
  /// The most coordinates that a mixture of this shape has.
  static int64_t size(Shape shape);

  /// A component whose weight is below `least_weight` has no coordinates, and follows plain EM.
  Frame(Shape shape, Fixed fixed, double least_weight);

  /// Centres the frame on `origin`, and finds the coordinates of `image`, its EM step. Where the
  /// weights are fixed, those of `image` are the components' shares of the rows, and stand in for
  /// w.
  void centre(const Mixture& origin, const Mixture& image, Workers workers);

  [[nodiscard]] const Eigen::VectorXd& gradient() const { return gradient_; }

  /// The most that the step moves any component, in that component's standard deviations.
  [[nodiscard]] double reach(const Eigen::VectorXd& step, Workers workers);

  [[nodiscard]] double gradient_reach() const { return gradient_reach_; }
  [[nodiscard]] double gradient_square() const { return gradient_square_; }

  /// The sum over columns of variance over conditional variance, averaged over the components.
  /// It is D for independent columns, and measures how much rounding is magnified.
  [[nodiscard]] double conditioning() const { return conditioning_.sum(); }

  /// Whether a component without coordinates is gaining weight.
  [[nodiscard]] bool reviving() const { return reviving_; }

  /// Writes the mixture at `step` to `target`, whose fixed parts must then be restored. The other
  /// two are those that `centre` was given.
  void move(const Mixture& origin, const Mixture& image, const Eigen::VectorXd& step,
            Mixture& target, Workers workers) const;

 private:
  using Coordinates = Eigen::Ref<Eigen::VectorXd>;

  [[nodiscard]] bool tied() const { return shape_.structure == Structure::kTied; }
  [[nodiscard]] int64_t factor_at(int k) const;
  bool centre_covariance(const Mixture& origin, const Mixture& image, int k,
                         Coordinates coordinates, Scratch& scratch);
  void centre_component(const Mixture& origin, const Mixture& image, int k, Scratch& scratch);
  void move_covariance(const Eigen::Ref<const Eigen::VectorXd>& coordinates, double scale, int k,
                       Mixture& target, Scratch& scratch) const;

  Shape shape_;
  bool fixed_weights_;
  int shared_;  // coordinates of a tied covariance,
  int own_;     // of one that is not,
  int block_;   // and of one component in all
  double least_weight_;
  Eigen::MatrixXd factors_;  // side by side
  Eigen::VectorXd scales_;   // the root of each weight, or 0 for a component without coordinates
  Eigen::VectorXd reaches_;  // room for each component's
  Eigen::VectorXd gradient_;
  double gradient_reach_ = 0;
  double gradient_square_ = 0;
  Eigen::VectorXd conditioning_;  // of each covariance, times its weight
  bool tied_factorised_ = false;
  bool reviving_ = false;
};

}  // namespace gpuem
