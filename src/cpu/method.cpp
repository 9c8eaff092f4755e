#include "cpu/method.hpp"

#include "cpu/costs.hpp"
#include "statistics.hpp"

namespace gpuem::cpu {

int64_t Method::sums_size() const {
  const int64_t moments = Statistics{shape, nullptr}.moments_size();
  return pooled ? moments + shape.components * pooled_stride() : shape.components * moments;
}

double Method::row_cycles(const Group& group) const {
  if (diagonal()) return shape.components * diagonal_row_cost(group);
  const double normal = row_cost(group.route, group.observed, group.gaps);
  return pooled ? normal + pooled_row_cost(group, shape.components) : shape.components * normal;
}

double Method::visit_cycles(const Group& group) const {
  if (diagonal()) return 8.0 * shape.components * shape.columns;
  if (group.route != Route::kShared || group.gaps == 0) return 0;
  const double normal = pattern_cost(group.observed, group.gaps);
  return pooled ? normal + pooled_pattern_cost(shape.columns, shape.components)
                : shape.components * normal;
}

double Method::pass_cycles(const Groups& groups) const {
  double total = 0;
  for (const Group& group : groups.list) {
    if (!group.idle) total += visit_cycles(group) + row_cycles(group) * group.rows;
  }
  return total;
}

double Method::factoring_cycles() const {
  return diagonal() ? 30.0 * shape.columns : pattern_cost(shape.columns, 0);
}

}  // namespace gpuem::cpu
