// What all stages of one fit share.
#pragma once

#include "fit/fit.hpp"
#include "fit/floors.hpp"
#include "fit/labelling.hpp"

namespace gpuem {

/// Counts the passes of a fit, reports them, and remembers a request to stop.
class Progress {
 public:
  explicit Progress(const FitOptions& options) : callback_(options.progress) {}

  void count_pass(double loglik) {
    ++passes_;
    if (callback_ && !cancelled_) cancelled_ = callback_(passes_, loglik);
  }

  [[nodiscard]] bool cancelled() const { return cancelled_; }

 private:
  const std::function<bool(int64_t, double)>& callback_;
  int64_t passes_ = 0;
  bool cancelled_ = false;
};

struct Setting {
  const Rows& rows;  // all of them
  const FitOptions& options;
  const Floors& floors;
  const Labelling& labelling;
  Context& context;
  Workers workers;
  Progress progress{options};
};

}  // namespace gpuem
