// Stopping: an estimate of the log-likelihood that is still to gain.
//
// Along a direction in which EM closes a share h of the distance at each step, what is left is the
// gain that the next step promises, over h. The promise comes from the gradient, so unlike a
// difference of log-likelihoods it is not lost in rounding.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace gpuem {

class Outlook {
 public:
  struct Pass {
    double loglik;     // of the best mixture so far
    double rounding;   // a bound on its error
    double promise;    // the gain that an EM step from there is sure of
    double curvature;  // h along the step that was just tried, or 1 if that is not known
  };

  /// With a ridge, EM does not head for a top, so the log-likelihood drifts as fast as the mixture
  /// moves.
  explicit Outlook(bool drifts) : drifts_(drifts) {}

  void record(const Pass& pass);

  /// A cautious estimate of the gain to come. It is 0 once only rounding moves the fit.
  [[nodiscard]] double remaining() const;

 private:
  [[nodiscard]] const Pass& ago(int64_t passes) const {
    return recent_[(count_ - 1 - passes) % recent_.size()];
  }
  [[nodiscard]] bool stalled() const;

  bool drifts_;
  std::array<Pass, 32> recent_{};
  int64_t count_ = 0;
  double least_promise_ = HUGE_VAL;
  int64_t least_promise_at_ = 0;
};

}  // namespace gpuem
