// Chooses among numbers of components and covariance structures by an information criterion.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "fit/fit.hpp"

namespace gpuem {

/// The values are those of gpuem.h's criteria.
enum class Criterion : std::int32_t { kBic, kAic, kIcl };

/// How a candidate fared. For each criterion, lower is better.
struct Standing {
  Stop stop;
  bool sound;  // without a collapsed or starved component
  int64_t flags;
  int64_t parameters;
  double loglik;
  double aic;
  double bic;
  double icl;
};

struct Choice {
  std::vector<std::optional<Standing>> standings;  // empty for a candidate that was not fitted
  int64_t chosen;
  Fit best;
};

/// Fits each candidate that has no more components than there are usable rows, and refuses data
/// that suits none. They share their labels, and one progress callback, which sees them as one fit.
Choice choose(const Rows& rows, std::span<const FitOptions> candidates, Criterion criterion,
              Context& context);

}  // namespace gpuem
