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
                        const Eigen::VectorXd& after, Workers workers) {
  const double expected = length * workers.dot(step, before);
  if (!(expected > 0)) return;
  const auto depth = static_cast<int>(steps_.cols());
  newest_ = (newest_ + 1) % depth;
  count_ = std::min(count_ + 1, depth);
  auto fall = falls_.col(newest_);
  const double found = workers.sum(step.size(), [&](auto part) {
    steps_.col(newest_)(part) = step(part);
    fall(part) = before(part) - after(part);
    return step(part).dot(fall(part));
  });
  // Powell's damping. Where the log-likelihood is flat or convex, as near a saddle, the next step
  // is a few times longer than this one and still uphill.
  constexpr double kLeastShare = 0.2;
  if (found < kLeastShare * expected) {
    const double kept = (1 - kLeastShare) * expected / (expected - found);
    workers.assign(fall, kept * fall + (1 - kept) * length * before);
  }
  products_[newest_] = std::max(found, kLeastShare * expected);
  newest_square_ = workers.dot(fall, fall);
}

void Accelerator::propose(const Eigen::VectorXd& gradient, Eigen::VectorXd& step, Workers workers) {
  const auto slot = [&](int age) { return (newest_ + steps_.cols() - age) % steps_.cols(); };
  // One sweep changes the step, and finds the product that the next change depends on.
  const auto change = [&](const auto& value, const auto& next) {
    return workers.sum(step.size(), [&](auto part) {
      step(part) = value(part);
      return next(part).dot(step(part));
    });
  };
  // Directions that no step has explored are taken to be as slow as the latest, within limits.
  const double slowness = std::clamp(products_[newest_] / newest_square_, 1.0, 100.0);
  double product = change(gradient, steps_.col(newest_));
  for (int age = 0; age < count_; ++age) {
    const auto i = slot(age);
    shares_[i] = product / products_[i];
    const auto rest = step - shares_[i] * falls_.col(i);
    product = age + 1 < count_ ? change(rest, steps_.col(slot(age + 1)))
                               : change(slowness * rest, falls_.col(i));
  }
  for (int age = count_ - 1; age >= 0; --age) {
    const auto i = slot(age);
    product = change(step + (shares_[i] - product / products_[i]) * steps_.col(i),
                     falls_.col(slot(std::max(age - 1, 0))));
  }
}

}  // namespace gpuem
