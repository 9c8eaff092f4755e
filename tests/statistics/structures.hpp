// Models of each covariance type, and their conditional normals by the textbook's formulas.
#pragma once

#include "support/handles.hpp"

namespace test {

inline constexpr int32_t kStructures[] = {GPUEM_FULL, GPUEM_TIED, GPUEM_DIAGONAL, GPUEM_SPHERICAL};

/// The entries of the covariances that this type keeps: the first matrix, the diagonals, or the
/// first variances.
gpuem_array describe_covariances(const Mixture& mixture, int32_t structure);

Model structured(const Mixture& mixture, int32_t structure);
Model random_model(int64_t components, int64_t columns, int32_t structure);

/// The M-step of this type, from that of full covariances.
Mixture constrained(const Mixture& full, int32_t structure);

/// Of the M other columns on P known ones.
struct Regression {
  Matrix slopes;     // K x (M * P)
  Mixture residual;  // its means are the intercepts
};

/// By Gauss-Jordan elimination in long double.
Regression oracle_regression(const Mixture& mixture, const Labels& known);

}  // namespace test
