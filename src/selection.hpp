// A seeded sample of rows that is the same on either back end.
#pragma once

#include <cstdint>

#include "random.hpp"

namespace gpuem {

/// One row out of each run of `stride` consecutive rows, in the caller's order. A last run that is
/// short is left out. With stride 1, every row.
struct Selection {
  int64_t count;  // rows / stride
  int64_t stride = 1;
  std::uint64_t seed = 0;

  /// The row that stands at this position in the sample.
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t row(int64_t position) const {
    if (stride == 1) return position;
    const double chosen =
        uniform(seed, Purpose::kSelection, position) * static_cast<double>(stride);
    return position * stride + static_cast<int64_t>(chosen);
  }

  /// Where the row stands in the sample, or -1 if it is not chosen.
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t position(int64_t candidate) const {
    const int64_t run = stride == 1 ? candidate : candidate / stride;
    return run < count && row(run) == candidate ? run : -1;
  }
};

}  // namespace gpuem
