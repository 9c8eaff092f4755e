// The cell-by-cell steps of imputation, on the host and on a GPU.
#pragma once

#include <cmath>
#include <cstdint>

#include "array.hpp"

namespace gpuem {

/// Gives each cell of `target` a new value. The arrays are N x D and in one place. A cell depends
/// on no other, so `target` may also be an input.
struct CellUpdate {
  enum class Rule : std::uint8_t {
    kZero,
    kSubtractNoise,  // from `table`
    kMerge,          // `fills`, plus any `noise`, where `table` has NaN, and elsewhere `observed`
  };

  Rule rule;
  Array target;
  Array table;
  Array noise;
  Array fills;
  Array observed;

  [[nodiscard]] GPUEM_HOST_DEVICE double value(int64_t row, int64_t column) const {
    if (rule == Rule::kZero) return 0;
    if (rule == Rule::kSubtractNoise) return table(row, column) - noise(row, column);
    if (!std::isnan(table(row, column))) return observed(row, column);
    return noise ? fills(row, column) + noise(row, column) : fills(row, column);
  }
};

}  // namespace gpuem
