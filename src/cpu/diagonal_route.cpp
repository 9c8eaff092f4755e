#include "cpu/diagonal_route.hpp"

#include <cmath>

namespace gpuem::cpu {
namespace {

template <class T>
class DiagonalRoute final : public TileRoute<T> {
 public:
  explicit DiagonalRoute(const Pass<T>& pass)
      : pass_(pass),
        diagonals_(pass.components.diagonals()),
        dense_(pass.kernels.template dense<T>()),
        components_(pass.job.shape.components),
        columns_(pass.job.shape.columns),
        constants_(components_),
        masses_(components_),
        sums_(pass.job.moments ? int64_t{components_} * ceil_div(columns_, 4) : 0),
        spread_(columns_ * kWorkStride<T>),
        present_(columns_ * kRowStride),
        gap_columns_(pass.job.outputs.completed ? columns_ * kRowStride : 0) {}

  void begin(const Visit& visit) override {
    const Groups& groups = pass_.layout.groups;
    visit_ = visit;
    shared_ = visit.group->route == Route::kShared;
    order_ = shared_ ? groups.pattern(*visit.group) : groups.all_columns();
    width_ = shared_ ? visit.group->observed : columns_;
    for (int k = 0; k < components_; ++k) constants_[k] = shared_ ? pattern_peak(k) : 0;
    if (!pass_.job.moments) return;
    std::ranges::fill(masses_, 0.0);
    std::fill_n(sums_.data(), components_ * fours(), FourSums{});
  }

  void score(const Tile<T>& tile, double* log_densities) override {
    if (!shared_) spread(tile);
    if (pass_.job.outputs.completed) list_gaps(tile);
    if (!pass_.scores()) return;
    for (int k = 0; k < components_; k += kScoredTogether) {
      tile.prefetch_next(visit_.group->width(), k / kScoredTogether,
                         ceil_div(components_, kScoredTogether));
      const DiagonalNormals<T> some = normals(k, kScoredTogether);
      dense_.score_diagonal(cells(tile), some, &constants_[k], log_densities + k * kRowStride);
    }
    if (shared_) return;
    // In f64, as the columns' peaks may be far larger than the distances.
    pass_.kernels.multiply_add(
        {diagonals_.column_peaks(visit_.component(0)), columns_, 1, components_, columns_},
        {present_.data(), kRowStride}, tile.rows, {log_densities, kRowStride});
  }

  void accumulate(const Tile<T>& tile, const double* shares) override {
    for (int k = 0; k < components_; k += kSummedTogether) {
      dense_.sum_diagonal(cells(tile), normals(k, kSummedTogether), shares + k * kRowStride,
                          &masses_[k], &sums_[k * fours()]);
    }
  }

  void condition(const Tile<T>& tile, int k, const Gaps& gaps) override {
    const double* mean = visit_.mixture->mean(k);
    const double* variances = visit_.mixture->covariance(k);
    for (int gap = 0; gap < visit_.group->gaps; ++gap) {
      const Column* columns = &gap_columns_[gap * kRowStride];
      for (int row = 0; row < tile.rows; ++row) gaps.means(gap, row) = mean[columns[row]];
      if (!gaps.with_variances()) continue;
      for (int row = 0; row < tile.rows; ++row) gaps.variances(gap, row) = variances[columns[row]];
    }
  }

  void end() override {
    if (!pass_.job.moments) return;
    for (int k = 0; k < components_; ++k) {
      if (masses_[k] != 0) add_moments(k, visit_.moments + int64_t{k} * (1 + 2 * columns_));
    }
  }

 private:
  [[nodiscard]] int64_t fours() const { return ceil_div(width_, 4); }

  [[nodiscard]] DiagonalNormals<T> normals(int first, int most) const {
    return diagonals_.normals(visit_.component(first), std::min(most, components_ - first));
  }

  [[nodiscard]] Cells<T> cells(const Tile<T>& tile) const {
    if (shared_) return {tile.values, tile.stride, order_, width_, tile.rows, false};
    return {spread_.data(), kWorkStride<T>, order_, width_, tile.rows, true};
  }

  [[nodiscard]] double pattern_peak(int k) const {
    const double* peaks = diagonals_.column_peaks(visit_.component(k));
    double peak = diagonals_.peak(visit_.component(k));
    for (int j = width_; j < columns_; ++j) peak -= peaks[order_[j]];
    return peak;
  }

  /// Gives rows with patterns of their own all the columns, and marks their gaps.
  void spread(const Tile<T>& tile) {
    const bool lists_gaps = visit_.group->route == Route::kMissingSide;
    const int rows = round_up(tile.rows, kMostLanes);
    for (int j = 0; j < columns_; ++j) {
      std::fill_n(&present_[j * kRowStride], rows, lists_gaps ? 1.0 : 0.0);
      if (lists_gaps) {
        std::copy_n(tile.values + j * tile.stride, rows, &spread_[j * kWorkStride<T>]);
      } else {
        std::fill_n(&spread_[j * kWorkStride<T>], rows, NAN);
      }
    }
    for (int j = 0; j < visit_.group->block_order(); ++j) {
      for (int row = 0; row < tile.rows; ++row) {
        const int64_t at = j * tile.stride + row;
        spread_[tile.columns[at] * kWorkStride<T> + row] = lists_gaps ? NAN : tile.values[at];
        present_[tile.columns[at] * kRowStride + row] = lists_gaps ? 0 : 1;
      }
    }
  }

  void list_gaps(const Tile<T>& tile) {
    for (int j = width_; j < columns_; ++j) {
      std::fill_n(&gap_columns_[(j - width_) * kRowStride], tile.rows, order_[j]);
    }
    if (shared_) return;
    for (int row = 0; row < tile.rows; ++row) {
      for (int j = 0, gap = 0; j < columns_; ++j) {
        gap_columns_[gap * kRowStride + row] = static_cast<Column>(j);
        gap += static_cast<int>(present_[j * kRowStride + row] == 0);
      }
    }
  }

  /// Moves the sums from the rounded centre to the mean, and adds the gaps' variances.
  void add_moments(int k, double* moments) const {
    const double* mean = visit_.mixture->mean(k);
    const double* variances = visit_.mixture->covariance(k);
    const DiagonalNormals<T> normal = normals(k, 1);
    const double mass = masses_[k];
    double* squares = moments + 1 + columns_;
    moments[0] += mass;
    for (int j = 0; j < width_; ++j) {
      const int column = order_[j];
      const FourSums& sums = sums_[k * fours() + j / 4];
      const double rounding = mean[column] - normal(0, column).centre;
      const double sum = sums.values[j % 4] - rounding * (mass - sums.gaps[j % 4]);
      moments[1 + column] += sum;
      squares[column] += sums.squares[j % 4] - rounding * (sums.values[j % 4] + sum) +
                         sums.gaps[j % 4] * variances[column];
    }
    for (int j = width_; j < columns_; ++j) squares[order_[j]] += mass * variances[order_[j]];
  }

  const Pass<T>& pass_;
  const Diagonals<T>& diagonals_;
  const DenseKernels<T>& dense_;
  int components_;
  int columns_;
  Buffer<double> constants_;
  Buffer<double> masses_;
  Buffer<FourSums> sums_;
  Buffer<T> spread_;        // with NaN for gaps
  Buffer<double> present_;  // 1, or 0 for a gap
  Buffer<Column> gap_columns_;

  Visit visit_{};
  bool shared_ = false;
  const Column* order_ = nullptr;  // the columns that the kernels see, then a shared pattern's gaps
  int width_ = 0;
};

}  // namespace

template <class T>
std::unique_ptr<TileRoute<T>> diagonal_route(const Pass<T>& pass) {
  return std::make_unique<DiagonalRoute<T>>(pass);
}

template std::unique_ptr<TileRoute<float>> diagonal_route(const Pass<float>&);
template std::unique_ptr<TileRoute<double>> diagonal_route(const Pass<double>&);

}  // namespace gpuem::cpu
