// The caller's table, and what preparing it finds out.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "array.hpp"

namespace gpuem {

/// A table as the caller holds it. All its arrays are in one place.
struct Table {
  Array values;                // N x D
  Array observed;              // N x D, or not given
  Array weights;               // N, or not given
  double missing_value = NAN;  // already rounded to the type of `values`

  [[nodiscard]] GPUEM_HOST_DEVICE int64_t rows() const { return values.shape[0]; }
  [[nodiscard]] GPUEM_HOST_DEVICE int columns() const { return static_cast<int>(values.shape[1]); }
  [[nodiscard]] GPUEM_HOST_DEVICE double weight(int64_t row) const {
    return weights ? weights(row) : 1.0;
  }

  /// The value, or NaN however the gap is marked.
  [[nodiscard]] GPUEM_HOST_DEVICE double cell(int64_t row, int column) const {
    const double value = values(row, column);
    return value == missing_value || (observed && observed(row, column) == 0) ? NAN : value;
  }
};

GPUEM_HOST_DEVICE bool is_valid_weight(double weight) { return weight >= 0 && weight < HUGE_VAL; }

/// The observed values of a column. Rows of weight 0 count only towards `magnitude`.
struct ColumnSummary {
  double weight = 0;
  double mean = 0;
  double squares = 0;  // weighted squared distances from the mean
  double minimum = HUGE_VAL;
  double maximum = -HUGE_VAL;
  double magnitude = 0;  // the largest absolute value

  [[nodiscard]] GPUEM_HOST_DEVICE double variance() const { return squares / weight; }
  [[nodiscard]] GPUEM_HOST_DEVICE bool constant() const { return minimum == maximum; }

  GPUEM_HOST_DEVICE void merge(const ColumnSummary& other) {
    magnitude = std::fmax(magnitude, other.magnitude);
    if (other.weight == 0) return;
    const double share = other.weight / (weight + other.weight);
    const double gap = other.mean - mean;
    squares += other.squares + gap * weight * gap * share;
    mean += gap * share;
    weight += other.weight;
    minimum = std::fmin(minimum, other.minimum);
    maximum = std::fmax(maximum, other.maximum);
  }
};

/// Summarises values one by one, about the first of them so that a large mean cancels nothing.
class ColumnSums {
 public:
  GPUEM_HOST_DEVICE void add(double value, double weight) {
    sums_.magnitude = std::fabs(value) > sums_.magnitude ? std::fabs(value) : sums_.magnitude;
    if (!(weight > 0)) return;
    if (sums_.weight == 0) origin_ = value;
    sums_.weight += weight;
    sums_.mean += weight * (value - origin_);
    sums_.squares += weight * (value - origin_) * (value - origin_);
    sums_.minimum = value < sums_.minimum ? value : sums_.minimum;
    sums_.maximum = value > sums_.maximum ? value : sums_.maximum;
  }

  [[nodiscard]] GPUEM_HOST_DEVICE ColumnSummary summary() const {
    ColumnSummary result = sums_;
    if (sums_.weight == 0) return result;
    const double shift = sums_.mean / sums_.weight;
    result.mean = origin_ + shift;
    result.squares = std::fmax(0.0, sums_.squares - shift * sums_.mean);
    return result;
  }

 private:
  double origin_ = 0;
  ColumnSummary sums_;  // `mean` and `squares` hold sums about the origin
};

/// Masks are arrays of 32-bit words: bit `column % 32` of word `column / 32` is set where observed.
GPUEM_HOST_DEVICE constexpr int mask_words(int columns) { return ceil_div(columns, 32); }

inline constexpr int64_t kNowhere = INT64_MAX;

struct Summary {
  int64_t rows = 0;
  int64_t usable_rows = 0;  // with an observed value and a positive weight
  int64_t gaps = 0;
  double weight = 0;  // of the usable rows
  bool any_positive_weight = false;
  int64_t first_infinite_cell = kNowhere;  // row * D + column
  int64_t first_invalid_weight = kNowhere;
  std::vector<ColumnSummary> columns;
  std::vector<std::uint32_t> companions;  // a mask a column: the union of its usable rows' masks

  [[nodiscard]] int dimension() const { return static_cast<int>(columns.size()); }
  [[nodiscard]] bool observed_together(int a, int b) const {
    return ((companions[a * mask_words(dimension()) + b / 32] >> (b % 32)) & 1U) != 0;
  }

  /// Takes in the summary of the rows that follow these. Either may do without companions.
  void append(const Summary& next);
};

/// Refuses a table with an infinite value, a value too large to square, or an invalid weight.
void check_table(const Summary& summary);

/// The type in which to hold and process the rows: f32 only if their squares are safe in it.
Type working_precision(Type requested, const Summary& summary);

}  // namespace gpuem
