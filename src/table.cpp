#include "table.hpp"

#include <algorithm>

#include "bad_values.hpp"
#include "error.hpp"

namespace gpuem {

void Summary::append(const Summary& next) {
  if (first_infinite_cell == kNowhere && next.first_infinite_cell != kNowhere) {
    first_infinite_cell = rows * dimension() + next.first_infinite_cell;
  }
  if (first_invalid_weight == kNowhere && next.first_invalid_weight != kNowhere) {
    first_invalid_weight = rows + next.first_invalid_weight;
  }
  rows += next.rows;
  usable_rows += next.usable_rows;
  gaps += next.gaps;
  weight += next.weight;
  any_positive_weight = any_positive_weight || next.any_positive_weight;
  for (std::size_t j = 0; j < columns.size(); ++j) columns[j].merge(next.columns[j]);
  if (next.companions.empty()) return;
  for (std::size_t i = 0; i < companions.size(); ++i) companions[i] |= next.companions[i];
}

void check_table(const Summary& summary) {
  if (summary.first_infinite_cell != kNowhere) {
    refuse_infinite_value(summary.first_infinite_cell / summary.dimension(),
                          summary.first_infinite_cell % summary.dimension());
  }
  if (summary.first_invalid_weight != kNowhere) {
    fail(Failure::kInvalidWeights, "the weight of row ", Index{summary.first_invalid_weight},
         " is negative or not finite");
  }
  for (int column = 0; column < summary.dimension(); ++column) {
    if (summary.columns[column].magnitude > kLargestValue) {
      fail(Failure::kLimitExceeded, "column ", ColumnIndex{column}, " has a value of size ",
           summary.columns[column].magnitude, ", past the limit of ", kLargestValue,
           " that keeps variances finite; rescale it, or mark the value as missing");
    }
    const double size = std::max(1.0, summary.columns[column].magnitude);
    if (!(summary.columns[column].weight * size * size < 1e300)) {
      fail(Failure::kInvalidWeights, "the row weights are so large that sums over column ",
           ColumnIndex{column}, " overflow; rescale them");
    }
  }
}

Type working_precision(Type requested, const Summary& summary) {
  const auto safe = [](const ColumnSummary& column) {
    const auto within = [](double value, double low, double high) {
      return value == 0 || (value > low && value < high);
    };
    return within(column.magnitude, 1e-10, 1e10) && within(column.weight, 1e-6, 1e15);
  };
  return std::ranges::all_of(summary.columns, safe) ? requested : Type::kF64;
}

}  // namespace gpuem
