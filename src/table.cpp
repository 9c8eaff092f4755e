#include "table.hpp"

#include <algorithm>

#include "error.hpp"

namespace gpuem {

void check_table(const Summary& summary) {
  if (summary.first_infinite_cell != kNowhere) {
    fail(Failure::kNotFinite, "the data has an infinite value at row ",
         Index{summary.first_infinite_cell / summary.dimension()}, ", column ",
         Index{summary.first_infinite_cell % summary.dimension()}, "; mark a gap with NaN");
  }
  if (summary.first_invalid_weight != kNowhere) {
    fail(Failure::kInvalidWeights, "the weight of row ", Index{summary.first_invalid_weight},
         " is negative or not finite");
  }
  constexpr double kLargest = 1e140;
  for (int column = 0; column < summary.dimension(); ++column) {
    if (summary.columns[column].magnitude > kLargest) {
      fail(Failure::kLimitExceeded, "column ", Index{column}, " has a value of size ",
           summary.columns[column].magnitude, ", past the limit of ", kLargest,
           " that keeps variances finite; rescale it, or mark the value as missing");
    }
  }
}

Type working_precision(Type requested, const Summary& summary) {
  const auto safe = [](const ColumnSummary& column) {
    return column.magnitude == 0 || (column.magnitude > 1e-10 && column.magnitude < 1e10);
  };
  return std::ranges::all_of(summary.columns, safe) ? requested : Type::kF64;
}

}  // namespace gpuem
