#include "cpu/schedule.hpp"

#include <cmath>

#include "cpu/row_systems.hpp"

namespace gpuem::cpu {
namespace {

/// The cost to aim at in a task. Many tasks balance many threads, but each has sums of its own to
/// clear and to merge, so their number grows as the square root of the work.
double cost_of_task(const Groups& groups, const Method& method) {
  const double least = std::max(3e4, 40.0 * method.sums_size());
  return std::max(least, std::sqrt(method.pass_cycles(groups) * least) / 8);
}

}  // namespace

template <class T>
Schedule plan_tasks(const Groups& groups, const Method& method, bool with_idle_rows) {
  const double target = cost_of_task(groups, method);
  Schedule schedule{.cuts = {{0, 0}}};
  double filled = 0;
  int64_t number = 0;
  for (; number < std::ssize(groups.list); ++number) {
    const Group& group = groups.list[number];
    if (group.idle && !with_idle_rows) break;
    const int64_t step = rows_per_step<T>(group, method.normals());
    const auto rows_worth = [&](double cost) {
      return round_up(static_cast<int64_t>(cost / method.row_cycles(group)) + 1, step);
    };
    // A pattern is cut only into runs long enough to repay factoring it again.
    const int64_t shortest = rows_worth(8 * method.visit_cycles(group));
    for (int64_t row = 0; row < group.rows;) {
      if (filled >= target) {
        schedule.cuts.push_back({number, row});
        filled = 0;
      }
      int64_t rows = std::max(shortest, rows_worth(target - filled));
      if (row + rows + shortest / 2 > group.rows) rows = group.rows - row;
      const double cost = method.visit_cycles(group) + method.row_cycles(group) * rows;
      filled += cost;
      schedule.cycles += cost;
      row += rows;
    }
  }
  schedule.cuts.push_back({number, 0});
  return schedule;
}

template Schedule plan_tasks<float>(const Groups&, const Method&, bool);
template Schedule plan_tasks<double>(const Groups&, const Method&, bool);

}  // namespace gpuem::cpu
