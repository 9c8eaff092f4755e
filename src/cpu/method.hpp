// How a pass treats its covariances, and what follows from that for its sizes and costs.
#pragma once

#include "cpu/layout.hpp"
#include "model.hpp"

namespace gpuem::cpu {

struct Method {
  Shape shape;
  /// Whether tied components leave factoring, whitening and scattering to one common normal.
  bool pooled = false;

  [[nodiscard]] bool diagonal() const { return is_diagonal(shape.structure); }

  /// The normals that the routes see.
  [[nodiscard]] Shape normals() const {
    return pooled ? Shape{shape.models, 1, shape.columns} : shape;
  }

  /// A model's sums are those of Statistics, or if pooled the common normal's, then for each
  /// component this many: its mass, D sums, and scratch.
  [[nodiscard]] int64_t pooled_stride() const { return shape.columns + 4; }
  [[nodiscard]] int64_t sums_size() const;

  // Rough cycle counts for one model.
  [[nodiscard]] double row_cycles(const Group& group) const;
  /// What each task that visits the group pays, however few rows it takes.
  [[nodiscard]] double visit_cycles(const Group& group) const;
  [[nodiscard]] double pass_cycles(const Groups& groups) const;

  /// For one of the normals.
  [[nodiscard]] double factoring_cycles() const;
};

}  // namespace gpuem::cpu
