// Cuts a pass into tasks. The cuts fix the order of summing, so they depend only on the groups and
// on the method for one model.
#pragma once

#include <vector>

#include "cpu/method.hpp"

namespace gpuem::cpu {

/// A row of a group.
struct Cut {
  int64_t group;
  int64_t row;
};

struct Schedule {
  std::vector<Cut> cuts;  // a task runs from one to the next
  double cycles = 0;      // for one model

  [[nodiscard]] int64_t tasks() const { return std::ssize(cuts) - 1; }
};

/// There is at least one task.
template <class T>
Schedule plan_tasks(const Groups& groups, const Method& method, bool with_idle_rows);

}  // namespace gpuem::cpu
