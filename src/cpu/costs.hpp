// Rough cycle counts for one component. They choose routes and cut passes into tasks, so they
// depend on sizes alone: never on the machine or the number of threads.
#pragma once

#include "cpu/layout.hpp"

namespace gpuem::cpu {

/// Team::run counts operations, of which a core does several in a cycle.
inline constexpr double kOperationsPerCycle = 4;

/// Whitening a row of this many values, its share of the softmax, and its scatter.
inline double dense_row_cost(double width) { return 5 + width / 2 + width * width / 14; }

/// Gathering, factoring and inverting one row's block, and adding it to the moments.
inline double block_cost(double order) { return 12 + order * (5 + order * (1.2 + order / 24)); }

inline double row_cost(Route route, double observed, double gaps) {
  const double columns = observed + gaps;
  if (route == Route::kShared) return dense_row_cost(observed);
  if (route == Route::kObservedSide) return dense_row_cost(0) + block_cost(observed);
  return dense_row_cost(columns) + columns + gaps * (3 + columns / 8) + block_cost(gaps);
}

/// Factoring a shared pattern, and applying its conditional mean to the sums.
inline double pattern_cost(double observed, double gaps) {
  const double columns = observed + gaps;
  return 600 + columns * (5 * columns + observed * (observed / 2 + 2 * gaps) / 10);
}

/// A row under a diagonal covariance.
inline double diagonal_row_cost(const Group& group) {
  return 5 +
         (group.route == Route::kShared ? group.observed : 2 * (group.observed + group.gaps)) / 4.0;
}

/// What all the components of a pooled pass add to the common normal's cost.
inline double pooled_row_cost(const Group& group, double components) {
  const double width = group.route == Route::kObservedSide ? 0 : group.width();
  const double order = group.block_order();
  return width / 4 + order * order / 2 + components * (6 + width / 7 + order * (3 + order / 4));
}

inline double pooled_pattern_cost(double columns, double components) {
  return 600 + components * columns * (6 + columns / 8);
}

inline Route own_route(int observed, int gaps) {
  return gaps < observed ? Route::kMissingSide : Route::kObservedSide;
}

/// How many rows a pattern needs to repay being factored by itself.
inline std::uint32_t rows_to_share(int observed, int gaps) {
  const double saving = row_cost(own_route(observed, gaps), observed, gaps) -
                        row_cost(Route::kShared, observed, gaps);
  return kMostLanes / 2 + static_cast<std::uint32_t>(pattern_cost(observed, gaps) / saving);
}

}  // namespace gpuem::cpu
