#include "cpu/missing_side.hpp"

#include <cmath>

#include "cpu/row_systems.hpp"

namespace gpuem::cpu {
namespace {

template <class T>
class MissingSide final : public TileRoute<T> {
 public:
  explicit MissingSide(const Pass<T>& pass)
      : pass_(pass),
        normals_(pass.components.normals()),
        dense_(pass.kernels.template dense<T>()),
        components_(pass.method.normals().components),
        columns_(pass.job.shape.columns),
        systems_(pass, Route::kMissingSide),
        by_row_(kTileRows<T> * normals_.width()),
        completed_(columns_ * kWorkStride<T>),
        present_(columns_ * kWorkStride<T>),
        dense_work_((columns_ + 1) * kWorkStride<T>) {}

  void begin(const Visit& visit) override {
    visit_ = visit;
    gaps_ = visit.group->gaps;
    systems_.begin(*visit.group);
  }

  void score(const Tile<T>& tile, double* log_densities) override {
    stage(tile);
    const Blocks blocks = systems_.blocks(tile);
    for (int k = 0; k < components_; ++k, log_densities += kRowStride) {
      tile.prefetch_next(columns_, k, components_);
      const int number = visit_.component(k);
      const Systems systems =
          systems_.systems(k, pass_.components.precision(number), normals_.width());
      dense_.pull({by_row_.data(), pass_.components.precision_for_rows(number), normals_.width(),
                   normals_.centre(number)},
                  blocks, systems.solutions, systems.solution_stride, dense_work_.data());
      pass_.kernels.solve_blocks(blocks, systems);
      if (!pass_.scores()) continue;
      // Whitening the completed row is accurate where subtracting from z'Pz would cancel.
      dense_.whiten(complete(tile, k), normals_.whitener(number),
                    normals_.peak(number) + 0.5 * kLog2Pi * gaps_, log_densities,
                    dense_work_.data());
      for (int row = 0; row < tile.rows; ++row) {
        log_densities[row] -= 0.5 * systems.log_determinants[row];
      }
    }
  }

  void accumulate(const Tile<T>& tile, const double* shares) override {
    for (int k = 0; k < components_; ++k, shares += kRowStride) {
      double* moments = visit_.moments + visit_.offset(k);
      dense_.scatter(complete(tile, k), shares, moments, dense_work_.data());
      pass_.kernels.add_blocks(systems_.blocks(tile), systems_.systems(k), shares, false, moments);
    }
  }

  void condition(const Tile<T>& tile, int k, const Gaps& gaps) override {
    const double* mean = visit_.mixture->mean(k);
    const Matrix centred = systems_.solutions(k);
    for (int gap = 0; gap < gaps_; ++gap) {
      for (int row = 0; row < tile.rows; ++row) {
        gaps.means(gap, row) = mean[tile.columns[gap * tile.stride + row]] + centred(gap, row);
        if (gaps.with_variances()) gaps.variances(gap, row) = systems_.inverse(k, row)(gap, gap);
      }
    }
  }

  Solved<T> solved(const Tile<T>& tile) override {
    return {complete(tile, 0), systems_.blocks(tile), systems_.systems(0)};
  }

 private:
  /// Copies the tile by column and by row, and marks its gaps in each copy.
  void stage(const Tile<T>& tile) {
    const int64_t width = normals_.width();
    const int rows = round_up(tile.rows, kMostLanes);
    for (int j = 0; j < columns_; ++j) {
      std::copy_n(tile.values + j * tile.stride, rows, &completed_[j * kWorkStride<T>]);
      std::fill_n(&present_[j * kWorkStride<T>], rows, 1);
    }
    std::fill_n(by_row_.data(), rows * width, 0);
    for (int row = 0; row < tile.rows; ++row) {
      T* cells = &by_row_[row * width];
      for (int j = 0; j < columns_; ++j) cells[j] = completed_[j * kWorkStride<T> + row];
      for (int gap = 0; gap < gaps_; ++gap) {
        const int column = tile.columns[gap * tile.stride + row];
        cells[column] = NAN;
        present_[column * kWorkStride<T> + row] = 0;
      }
    }
  }

  /// The tile with component k's centred conditional means in its gaps.
  Centred<T> complete(const Tile<T>& tile, int k) {
    const Matrix means = systems_.solutions(k);
    T* values = completed_.data();
    for (int gap = 0; gap < gaps_; ++gap) {
      const Column* columns = tile.columns + gap * tile.stride;
      for (int row = 0; row < tile.rows; ++row) {
        values[columns[row] * kWorkStride<T> + row] = static_cast<T>(means(gap, row));
      }
    }
    return {values,   present_.data(), kWorkStride<T>,
            columns_, tile.rows,       normals_.centre(visit_.component(k))};
  }

  const Pass<T>& pass_;
  const Normals<T>& normals_;
  const DenseKernels<T>& dense_;
  int components_;
  int columns_;
  RowSystems<T> systems_;
  Buffer<T> by_row_;
  Buffer<T> completed_;
  Buffer<T> present_;
  Buffer<T> dense_work_;

  Visit visit_{};
  int gaps_ = 0;
};

}  // namespace

template <class T>
std::unique_ptr<TileRoute<T>> missing_side(const Pass<T>& pass) {
  return std::make_unique<MissingSide<T>>(pass);
}

template std::unique_ptr<TileRoute<float>> missing_side(const Pass<float>&);
template std::unique_ptr<TileRoute<double>> missing_side(const Pass<double>&);

}  // namespace gpuem::cpu
