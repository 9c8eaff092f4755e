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
  std::optional<Stop> stop;  // empty if it was not fitted
  bool sound = false;        // without a collapsed or starved component
  int64_t flags = 0;
  int64_t parameters = 0;
  double loglik = NAN;
  double aic = NAN;
  double bic = NAN;
  double icl = NAN;
};

struct Choice {
  std::vector<Standing> standings;
  int64_t chosen;
  Fit best;
};

/// Fits each candidate that has no more components than there are usable rows, and refuses data
/// that suits none. They share their labels, and one progress callback, which sees them as one fit.
Choice choose(const Rows& rows, std::span<const FitOptions> candidates, Criterion criterion,
              Context& context);

}  // namespace gpuem
