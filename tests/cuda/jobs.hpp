// The jobs that the oracle does not cover, checked against the CPU back end.
#pragma once

#include "support/handles.hpp"
#include "support/problems.hpp"

namespace test {

/// Compares known labels, resampling, the gaps' variances, drawn labels and column-major outputs.
void check_against_cpu(const Data& on_gpu, const Problem& problem, double tolerance);

}  // namespace test
