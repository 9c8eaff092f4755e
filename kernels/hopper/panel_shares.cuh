// The responsibilities of screened components.
#pragma once

#include "diagonal_panels.hpp"
#include "maths.cuh"

namespace gpuem::kernels {

/// Of a marked term, once the factors are complete. `at` counts the batch's slots.
__device__ __forceinline__ float marked_share(const Panels& panels, const Screen& screen, int place,
                                              int at, int slots) {
  const int64_t last = int64_t{panels.count()} * slots + at;
  return panels.factors[last] * halving(screen.score(place, at, slots) - panels.tops[last]);
}

}  // namespace gpuem::kernels
