// Tied components, seen from one normal with their covariance and a common centre c.
//
// Let P be the precision, d = mean - c a component's offset and P d its slopes. Let x be a row,
// less c, completed under the common normal, and V the covariance of its gaps, zero elsewhere. With
// g = V P d, the row's completion under the component is x + g, and its log-density is the common
// one plus (x + g / 2 - d / 2)' P d. So only the common normal factors, whitens and scatters.
#pragma once

#include "array.hpp"
#include "statistics.hpp"

namespace gpuem {

/// One model's sums of completed rows, about the common centre.
struct PooledSums {
  const double* moments;  // of all components together, laid out as one's in Statistics
  const double* sums;     // for each component, its mass and then D sums
  int64_t stride;         // between components
};

/// Sums about the centre cancel if the means lie far apart. The two checks say whether what is left
/// has the accuracy due to the working precision; if not, each component needs a pass of its own.
struct TiedFrame {
  TiedFrame(int components, int columns, Type precision);

  /// Sets `common` and `offsets`. The back end, which factors the covariance, fills the rest.
  void set(const Mixture& mixture);

  [[nodiscard]] bool scores_accurately() const;

  /// Writes the model's moments, with the whole scatter in the first component's. Returns whether
  /// they are accurate, which they are not if a mass is NaN.
  [[nodiscard]] bool to_moments(const PooledSums& pooled, const Statistics& statistics,
                                int model) const;

  int components;
  double most_cancellation;  // the ratio allowed between the terms of a sum and its scale
  Mixture common;            // one component
  Buffer<double> offsets;    // K x D
  Buffer<double> slopes;     // K x D
  Buffer<double> constants;  // K: -d' P d / 2
};

}  // namespace gpuem
