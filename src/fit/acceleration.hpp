// Acceleration: limited-memory BFGS in the coordinates of a Frame. With nothing remembered its step
// is EM's, and what it remembers lengthens the step in the directions where EM is slow.
#pragma once

#include "fit/workers.hpp"

namespace gpuem {

class Accelerator {
 public:
  /// How many steps are remembered for a model with this many coordinates.
  static int depth(int64_t size);

  explicit Accelerator(int64_t size);

  [[nodiscard]] bool empty() const { return count_ == 0; }
  void forget() { count_ = 0; }

  /// Remembers how a step changed the gradient. The step was `length` times one from `propose`.
  void learn(const Eigen::VectorXd& step, double length, const Eigen::VectorXd& before,
             const Eigen::VectorXd& after, Workers workers);

  /// The step to the top of the quadratic that fits what is remembered, which must be something.
  void propose(const Eigen::VectorXd& gradient, Eigen::VectorXd& step, Workers workers);

 private:
  Eigen::MatrixXd steps_;  // a ring of columns
  Eigen::MatrixXd falls_;  // of the gradient, over each step
  Eigen::VectorXd products_;
  Eigen::VectorXd shares_;
  double newest_square_ = 0;  // of the fall
  int newest_ = 0;
  int count_ = 0;
};

}  // namespace gpuem
