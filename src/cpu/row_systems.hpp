// The small linear system that each row with a pattern of its own solves for each component.
#pragma once

#include "cpu/route.hpp"

namespace gpuem::cpu {

/// How many of the group's rows to take at a time: a whole tile, unless their inverses, which wait
/// for the responsibilities, would take much room. It divides kTileRows.
template <class T>
int rows_per_step(const Group& group, Shape shape) {
  if (is_diagonal(shape.structure)) return kTileRows<T>;
  constexpr int64_t kMostEntries = 1 << 17;
  const int64_t entries = int64_t{shape.components} * triangle(group.block_order());
  // Dense products need long tiles, and outweigh blocks that are much smaller than the row.
  const int fewest = group.width() > 8 * group.block_order() ? kTileRows<T> / 2 : kMostLanes;
  int rows = kTileRows<T>;
  while (rows > fewest && rows * entries > kMostEntries) rows /= 2;
  return rows;
}

/// The inverse of one row's block.
struct Inverse {
  const double* entries;
  int64_t step;

  double operator()(int i, int j) const { return entries[packed(i, j) * step]; }
};

/// One worker's room for the systems of a step.
template <class T>
class RowSystems {
 public:
  RowSystems(const Pass<T>& pass, Route route)
      : shape_(pass.method.normals()), lanes_(pass.kernels.lanes) {
    const Groups& groups = pass.layout.groups;
    const auto room = [&](const auto& entries) {
      return shape_.components * groups.largest(route, [&](const Group& group) {
        return rows_per_step<T>(group, shape_) * int64_t{entries(group.block_order())};
      });
    };
    solutions_.resize(room([](int order) { return order; }));
    if (pass.job.moments || pass.job.outputs.variances || pass.method.pooled) {
      inverses_.resize(room(triangle));
    }
    work_.resize(groups.largest(
        route, [](const Group& group) { return block_work_size(group.block_order()); }));
  }

  void begin(const Group& group) {
    order_ = group.block_order();
    step_ = rows_per_step<T>(group, shape_);
  }

  [[nodiscard]] Blocks blocks(const Tile<T>& tile) const {
    return {tile.columns, tile.stride, order_, tile.rows};
  }

  /// Order x rows: component k's right-hand sides, and once they are solved its solutions.
  Matrix solutions(int k) { return {solutions_.data() + k * step_ * order_, step_}; }

  /// Component k's systems, with blocks from this matrix.
  Systems systems(int k, const double* matrix = nullptr, int64_t stride = 0) {
    return {.matrix = matrix,
            .matrix_stride = stride,
            .solutions = solutions(k).data,
            .solution_stride = step_,
            .log_determinants = log_determinants_,
            .distances = distances_,
            .inverses = inverses_.empty() ? nullptr : &inverses_[k * step_ * triangle(order_)],
            .work = work_.data()};
  }

  [[nodiscard]] Inverse inverse(int k, int row) const {
    const int lane = row % lanes_;
    return {inverses_.data() + (k * step_ + row - lane) * triangle(order_) + lane, lanes_};
  }

 private:
  Shape shape_;
  int lanes_;
  int order_ = 0;
  int64_t step_ = 0;
  Buffer<double> solutions_;
  Buffer<double> inverses_;
  Buffer<double> work_;
  alignas(64) double log_determinants_[kRowStride] = {};
  alignas(64) double distances_[kRowStride] = {};
};

}  // namespace gpuem::cpu
