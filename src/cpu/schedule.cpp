#include "cpu/schedule.hpp"

#include <cmath>

#include "cpu/costs.hpp"
#include "cpu/row_systems.hpp"

namespace gpuem::cpu {
namespace {

double cost_of_row(const Group& group, Shape shape) {
  if (is_diagonal(shape.structure)) return diagonal_row_cost(group);
  return row_cost(group.route, group.observed, group.gaps);
}

/// What each task that visits the group pays, however few rows it takes.
double cost_of_visit(const Group& group, Shape shape) {
  if (is_diagonal(shape.structure)) return 8.0 * shape.columns;
  const bool factors = group.route == Route::kShared && group.gaps > 0;
  return factors ? pattern_cost(group.observed, group.gaps) : 0;
}

/// The cost to aim at in a task. Many tasks balance many threads, but each has sums of its own to
/// clear and to merge, so their number grows as the square root of the work.
double cost_of_task(const Groups& groups, Shape shape) {
  double total = 0;
  for (const Group& group : groups.list) {
    if (!group.idle) total += cost_of_visit(group, shape) + cost_of_row(group, shape) * group.rows;
  }
  const double least =
      std::max(3e4 / shape.components, 40.0 * Statistics{shape, nullptr}.moments_size());
  return std::max(least, std::sqrt(total * least) / 8);
}

}  // namespace

template <class T>
Schedule plan_tasks(const Groups& groups, Shape shape, bool with_idle_rows) {
  const double target = cost_of_task(groups, shape);
  Schedule schedule{.cuts = {{0, 0}}};
  double filled = 0;
  int64_t number = 0;
  for (; number < std::ssize(groups.list); ++number) {
    const Group& group = groups.list[number];
    if (group.idle && !with_idle_rows) break;
    const int64_t step = rows_per_step<T>(group, shape);
    const auto rows_worth = [&](double cost) {
      return round_up(static_cast<int64_t>(cost / cost_of_row(group, shape)) + 1, step);
    };
    // A pattern is cut only into runs long enough to repay factoring it again.
    const int64_t shortest = rows_worth(8 * cost_of_visit(group, shape));
    for (int64_t row = 0; row < group.rows;) {
      if (filled >= target) {
        schedule.cuts.push_back({number, row});
        filled = 0;
      }
      int64_t rows = std::max(shortest, rows_worth(target - filled));
      if (row + rows + shortest / 2 > group.rows) rows = group.rows - row;
      const double cost = cost_of_visit(group, shape) + cost_of_row(group, shape) * rows;
      filled += cost;
      schedule.cycles += cost * shape.components;
      row += rows;
    }
  }
  schedule.cuts.push_back({number, 0});
  return schedule;
}

template Schedule plan_tasks<float>(const Groups&, Shape, bool);
template Schedule plan_tasks<double>(const Groups&, Shape, bool);

}  // namespace gpuem::cpu
