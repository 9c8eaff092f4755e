// Proper multiple imputation: each table is drawn under a bootstrap refit of its own.
#pragma once

#include <span>

#include "fit/fit.hpp"

namespace gpuem {

/// Fills the N x D arrays, which may be anywhere. A replicate that fails is replaced by a later
/// one. Returns false, with the arrays as they were, if it is cancelled.
bool impute_multiple(const Rows& rows, const Mixture& mixture, const FitOptions& options,
                     std::span<const Array> completed, Context& context);

}  // namespace gpuem
