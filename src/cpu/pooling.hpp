// Takes the rows of a tied mixture through a route under its common normal, and adds what sets the
// components apart: a few products with K columns. tied.hpp has the algebra.
#pragma once

#include "cpu/route.hpp"

namespace gpuem::cpu {

/// Its steps are those of TileRoute, and call the route's.
template <class T>
class Pooling {
 public:
  Pooling(const Pass<T>& pass, MatrixWork& work);

  /// Fills the frame's slopes. The work holds the factors of its covariance.
  void find_slopes(TiedFrame& frame);

  void begin(const Visit& visit, TileRoute<T>& route);
  void score(const Tile<T>& tile, double* log_densities);
  void accumulate(const Tile<T>& tile, double* shares);
  void end();

 private:
  /// D x K matrices, in a pattern's order of columns.
  enum class Table : std::uint8_t { kOffsets, kShifts, kSlopes };

  Matrix table(Table which, int first_row = 0);
  void solve_pattern(const TiedFrame& frame, const Column* order, int observed);
  void add_pattern();
  [[nodiscard]] bool has_shared_gaps() const;
  [[nodiscard]] Matrix component_sums() const;
  Differences differences();

  const Pass<T>& pass_;
  MatrixWork& work_;
  int components_;
  int columns_;
  Buffer<double> tables_;
  Buffer<double> constants_;     // of the components' log-densities
  Buffer<double> pattern_sums_;  // for each component, its mass and its observed columns' sums
  Buffer<double> midpoints_;     // K x D
  Buffer<double> rows_;          // ones, the tile about the centre, and three rows of zeros
  Buffer<double> block_work_;
  alignas(64) double common_[kRowStride] = {};  // the rows' log-densities, then their weights

  Visit visit_{};
  const TiedFrame* frame_ = nullptr;
  TileRoute<T>* route_ = nullptr;
  Solved<T> solved_{};
  int width_ = 0;  // the columns in rows_
};

}  // namespace gpuem::cpu
