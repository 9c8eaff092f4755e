#include "fit/stopping.hpp"

#include <algorithm>

namespace gpuem {
namespace {

// A slow direction shows only once the quick ones have died away, so one is always assumed.
constexpr double kSlow = 1e-3;
constexpr double kSlowest = 1e-6;
constexpr double kCaution = 10;

// Passes without any progress, after which rounding is taken to be the cause.
constexpr int kPatience = 12;

}  // namespace

void Outlook::record(const Pass& pass) {
  recent_[count_++ % recent_.size()] = pass;
  if (pass.promise < least_promise_ ||
      (count_ > 1 && pass.loglik > ago(1).loglik + pass.rounding)) {
    least_promise_ = pass.promise;
    least_promise_at_ = count_;
  }
}

bool Outlook::stalled() const {
  return count_ - least_promise_at_ >= kPatience && ago(0).loglik <= ago(kPatience).loglik;
}

double Outlook::remaining() const {
  if (count_ < (drifts_ ? 3 : 2)) return HUGE_VAL;
  if (stalled()) return 0;
  double slowest = kSlow;
  for (int64_t i = 0; i < std::min(count_, std::ssize(recent_)); ++i) {
    slowest = std::min(slowest, std::max(std::abs(ago(i).curvature), kSlowest));
  }
  double pace = ago(0).promise;
  if (drifts_) pace += std::max(0.0, std::abs(ago(0).loglik - ago(2).loglik) - ago(0).rounding) / 2;
  return kCaution * pace / slowest;
}

}  // namespace gpuem
