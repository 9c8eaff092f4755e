// The sufficient statistics of a pass, and the M-step that turns them into a mixture.
#pragma once

#include "model.hpp"

namespace gpuem {

/// A view of one flat buffer: each model's log-likelihood, then each component's moments. Buffers
/// for different rows merge by addition.
///
/// With z a row minus the component's mean, and r its responsibility times its weight, the moments
/// are the sum of r E[(1, z)(1, z)'] given the observed values, as a packed lower triangle of
/// order D + 1: the mass at (0, 0), the sum of column i at (i + 1, 0), the scatter at
/// (i + 1, j + 1). Tied components have these too, but only the sum of their scatters counts.
/// Diagonal ones have only the mass, the D sums and the D entries of the scatter's diagonal.
struct Statistics {
  Shape shape;
  double* data;

  [[nodiscard]] GPUEM_HOST_DEVICE int moments_size() const {
    return is_diagonal(shape.structure) ? 1 + 2 * shape.columns : triangle(shape.columns + 1);
  }
  [[nodiscard]] GPUEM_HOST_DEVICE int sum_at(int column) const {
    return is_diagonal(shape.structure) ? 1 + column : triangle(column + 1);
  }
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t size() const {
    return shape.models + int64_t{shape.all_components()} * moments_size();
  }
  [[nodiscard]] GPUEM_HOST_DEVICE double& loglik(int model) const { return data[model]; }

  /// `component` is numbered through the models.
  [[nodiscard]] GPUEM_HOST_DEVICE double* moments(int component) const {
    return data + shape.models + int64_t{component} * moments_size();
  }
};

/// The unregularised M-step of model number `model`, whose pass ran with `current`. A component
/// without mass keeps its mean and covariance. `next` is another mixture of the same size.
void maximise(const Statistics& statistics, int model, const Mixture& current, Mixture& next,
              Team& team, Fixed fixed = {});

}  // namespace gpuem
