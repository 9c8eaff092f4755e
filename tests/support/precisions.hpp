// The working precisions, and how close to the oracle each must come.
#pragma once

#include "gpuem.h"

namespace test {

inline constexpr int32_t kPrecisions[] = {GPUEM_F64, GPUEM_F32};

constexpr double tolerance(int32_t precision) { return precision == GPUEM_F64 ? 1e-10 : 1e-4; }

}  // namespace test
