#include "fit/acceleration.hpp"

#include <algorithm>

namespace gpuem {

// Long memories save few passes, and for a large model they would cost more than those.
int Accelerator::depth(int64_t size) {
  return static_cast<int>(std::clamp<int64_t>(100'000 / size, 3, 10));
}

Accelerator::Accelerator(int64_t size)
    : steps_(size, depth(size)),
      falls_(size, depth(size)),
      products_(depth(size)),
      shares_(depth(size)) {}

void Accelerator::learn(const Eigen::VectorXd& step, double length, const Eigen::VectorXd& before,
                        const Eigen::VectorXd& after) {
  const double expected = length * step.dot(before);
  if (!(expected > 0)) return;
  const auto depth = static_cast<int>(steps_.cols());
  newest_ = (newest_ + 1) % depth;
  count_ = std::min(count_ + 1, depth);
  auto fall = falls_.col(newest_);
  steps_.col(newest_) = step;
  fall = before - after;
  // Powell's damping. Where the log-likelihood is flat or convex, as near a saddle, the next step
  // is a few times longer than this one and still uphill.
  constexpr double kLeastShare = 0.2;
  const double found = step.dot(fall);
  if (found < kLeastShare * expected) {
    const double kept = (1 - kLeastShare) * expected / (expected - found);
    fall = kept * fall + (1 - kept) * length * before;
  }
  products_[newest_] = std::max(found, kLeastShare * expected);
}

void Accelerator::propose(const Eigen::VectorXd& gradient, Eigen::VectorXd& step) {
  const auto slot = [&](int age) { return (newest_ + steps_.cols() - age) % steps_.cols(); };
  step = gradient;
  for (int age = 0; age < count_; ++age) {
    const auto i = slot(age);
    shares_[i] = steps_.col(i).dot(step) / products_[i];
    step -= shares_[i] * falls_.col(i);
  }
  // Directions that no step has explored are taken to be as slow as the latest, within limits.
  if (count_ > 0) {
    step *= std::clamp(products_[newest_] / falls_.col(newest_).squaredNorm(), 1.0, 100.0);
  }
  for (int age = count_ - 1; age >= 0; --age) {
    const auto i = slot(age);
    step += (shares_[i] - falls_.col(i).dot(step) / products_[i]) * steps_.col(i);
  }
}

}  // namespace gpuem
