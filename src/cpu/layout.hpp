// How the CPU back end holds rows: in groups that take one route, cut into column-major tiles.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "memory.hpp"
#include "portable.hpp"

namespace gpuem::cpu {

using Column = std::uint16_t;

/// The most lanes of any vector. Kernels read up to the next multiple of it past a tile's last row.
inline constexpr int kMostLanes = 16;

template <class T>
inline constexpr int kTileRows = 1024 / sizeof(T);

/// The distance between the columns of a tile-sized work array. The padding spreads them over the
/// cache's sets.
template <class T>
inline constexpr int64_t kWorkStride = kTileRows<T> + 64 / sizeof(T);

enum class Route : std::uint8_t {
  kShared,        // one pattern, factored once for all the rows
  kMissingSide,   // each row factors the block of the precision at its gaps
  kObservedSide,  // each row factors the block of the covariance at its observed columns
};

/// Rows with the same number of gaps.
struct Group {
  Route route;
  bool idle;  // the rows have weight 0 or no value, so that only row outputs need them
  int observed;
  int gaps;
  int64_t rows = 0;
  int64_t first_row = 0;  // these three index the arrays of a Layout
  int64_t first_value = 0;
  int64_t first_column = 0;

  /// The values held for a row: the observed ones, and on the missing side zeros for the gaps.
  [[nodiscard]] int width() const {
    return route == Route::kMissingSide ? observed + gaps : observed;
  }

  /// The order of the block that each row factors, whose columns it lists in rising order.
  [[nodiscard]] int block_order() const {
    if (route == Route::kShared) return 0;
    return route == Route::kMissingSide ? gaps : observed;
  }
};

/// Consecutive rows of a group. What lies just past them is finite, and its columns exist.
template <class T>
struct Tile {
  const T* values;         // width x stride
  const Column* columns;   // block order x stride
  const int64_t* origins;  // each row's number in the caller's table
  const double* weights;   // null if all are 1
  int rows;
  int64_t stride;

  /// Asks for one of `parts` parts of the values that follow a whole tile's. Kernels read a tile in
  /// an order that the processor cannot predict.
  void prefetch_next(int width, int part, int parts) const {
    if (rows != stride) return;
    const char* next = reinterpret_cast<const char*>(values + width * stride);
    const int64_t lines = width * stride * sizeof(T) / 64;
    for (int64_t line = lines * part / parts; line < lines * (part + 1) / parts; ++line) {
      __builtin_prefetch(next + 64 * line, 0, 2);
    }
  }

  [[nodiscard]] double weight(int row) const { return weights == nullptr ? 1 : weights[row]; }
};

/// The part of a layout that does not depend on the precision.
struct Groups {
  int columns = 0;
  Buffer<Group> list;  // the idle ones last
  Buffer<Column> column_lists;

  /// The lists begin with that of the complete pattern.
  [[nodiscard]] const Column* all_columns() const { return column_lists.data(); }

  /// A shared pattern's observed columns, then its gaps, each in rising order.
  [[nodiscard]] const Column* pattern(const Group& group) const {
    return &column_lists[group.first_column];
  }

  /// The largest `size(group)` among the groups that take the route, or 0.
  template <class Size>
  [[nodiscard]] int64_t largest(Route route, const Size& size) const {
    int64_t most = 0;
    for (const Group& group : list) {
      if (group.route == route) most = std::max<int64_t>(most, size(group));
    }
    return most;
  }

  /// Whether a row with a value takes the route.
  [[nodiscard]] bool take(Route route) const {
    return largest(route, [](const Group& group) { return group.observed; }) > 0;
  }
};

/// Where a row lies: its entry `j` of the values is at `value + j * stride`, and so for columns.
struct Address {
  int64_t value;
  int64_t column;
  int64_t stride;
};

template <class T>
struct Layout {
  Groups groups;
  Buffer<T> values;
  Buffer<int64_t> origins;
  Buffer<double> weights;  // empty if all that count are 1

  [[nodiscard]] static Address address(const Group& group, int64_t row) {
    const int64_t within = row % kTileRows<T>;
    const int64_t start = row - within;
    return {.value = group.first_value + start * group.width() + within,
            .column = group.first_column + start * group.block_order() + within,
            .stride = std::min<int64_t>(kTileRows<T>, group.rows - start)};
  }

  /// The rows must not straddle a multiple of kTileRows.
  [[nodiscard]] Tile<T> tile(const Group& group, int64_t first, int rows) const {
    const Address at = address(group, first);
    return {.values = &values[at.value],
            .columns = &groups.column_lists[at.column],
            .origins = &origins[group.first_row + first],
            .weights = weights.empty() ? nullptr : &weights[group.first_row + first],
            .rows = rows,
            .stride = at.stride};
  }

  /// Writes all the columns of a row of the group, with NaN for gaps.
  void read(const Group& group, int64_t row, double* cells) const {
    const Address at = address(group, row);
    const auto value = [&](int j) { return values[at.value + j * at.stride]; };
    const auto listed = [&](int j) { return groups.column_lists[at.column + j * at.stride]; };
    if (group.route == Route::kMissingSide) {
      for (int j = 0; j < groups.columns; ++j) cells[j] = value(j);
      for (int j = 0; j < group.gaps; ++j) cells[listed(j)] = NAN;
      return;
    }
    std::fill_n(cells, groups.columns, NAN);
    for (int j = 0; j < group.observed; ++j) {
      cells[group.route == Route::kShared ? groups.pattern(group)[j] : listed(j)] = value(j);
    }
  }
};

}  // namespace gpuem::cpu
