// Where climbs begin.
#pragma once

#include <vector>

#include "fit/setting.hpp"

namespace gpuem {

/// The first passes of a start fit a simpler model, which has fewer local optima. They are part of
/// making the start, and do not count as iterations.
struct WarmUp {
  enum class Form : std::uint8_t {
    kMeans,     // k-means on standardised columns
    kDiagonal,  // no correlations
    kTied,      // one covariance for all components
  };

  Form form = Form::kMeans;
  int passes = 0;
};

struct Start {
  Mixture mixture;
  WarmUp warm_up{};
};

/// The one start of a caller who gave the means.
Start given_start(const Setting& setting);

/// The starts numbered from `first`, each from the random stream of its number. Their centres are
/// among these rows, or near the labelled ones. They keep the parts that the caller gave.
std::vector<Start> draw_starts(const Rows& rows, int first, int count, const Setting& setting);

/// Turns the result of an M-step into that of the warm-up's simpler model.
void restrain(Mixture& mixture, const WarmUp& warm_up, const Floors& floors);

}  // namespace gpuem
