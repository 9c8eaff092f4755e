#include "cpu/observed_side.hpp"

#include <utility>

#include "cpu/row_systems.hpp"

namespace gpuem::cpu {
namespace {

template <class T>
class ObservedSide final : public TileRoute<T> {
 public:
  explicit ObservedSide(const Pass<T>& pass)
      : pass_(pass),
        components_(pass.method.normals().components),
        columns_(pass.job.shape.columns),
        systems_(pass, Route::kObservedSide),
        covariances_(columns_) {}

  void begin(const Visit& visit) override {
    visit_ = visit;
    observed_ = visit.group->observed;
    systems_.begin(*visit.group);
  }

  void score(const Tile<T>& tile, double* log_densities) override {
    for (int k = 0; k < components_; ++k, log_densities += kRowStride) {
      const double* mean = visit_.mixture->mean(k);
      const Matrix centred = systems_.solutions(k);
      for (int j = 0; j < observed_; ++j) {
        for (int row = 0; row < tile.rows; ++row) {
          const int64_t at = j * tile.stride + row;
          centred(j, row) = tile.values[at] - mean[tile.columns[at]];
        }
      }
      const Systems systems = systems_.systems(k, visit_.mixture->covariance(k), columns_);
      pass_.kernels.solve_blocks(systems_.blocks(tile), systems);
      const double constant = -0.5 * kLog2Pi * observed_;
      for (int row = 0; row < tile.rows; ++row) {
        log_densities[row] =
            constant - 0.5 * (systems.log_determinants[row] + systems.distances[row]);
      }
    }
  }

  void accumulate(const Tile<T>& tile, const double* shares) override {
    for (int k = 0; k < components_; ++k) {
      pass_.kernels.add_blocks(systems_.blocks(tile), systems_.systems(k), shares + k * kRowStride,
                               true, visit_.duals + visit_.offset(k));
    }
  }

  void condition(const Tile<T>& tile, int k, const Gaps& gaps) override {
    const Matrix solutions = systems_.solutions(k);
    for (int row = 0; row < tile.rows; ++row) {
      const auto listed = [&](int j) { return tile.columns[j * tile.stride + row]; };
      for (int column = 0, passed = 0; column < columns_; ++column) {
        if (passed < observed_ && listed(passed) == column) {
          ++passed;
          continue;
        }
        const double* line = visit_.mixture->covariance(k) + int64_t{column} * columns_;
        double shift = 0;
        for (int j = 0; j < observed_; ++j) {
          covariances_[j] = line[listed(j)];
          shift += covariances_[j] * solutions(j, row);
        }
        gaps.means(column - passed, row) = visit_.mixture->mean(k)[column] + shift;
        if (!gaps.with_variances()) continue;
        gaps.variances(column - passed, row) = std::max(0.0, line[column] - explained(k, row));
      }
    }
  }

  Solved<T> solved(const Tile<T>& tile) override {
    return {.blocks = systems_.blocks(tile), .systems = systems_.systems(0)};
  }

 private:
  /// The part of a gap's variance that the row's values account for.
  [[nodiscard]] double explained(int k, int row) const {
    const Inverse inverse = systems_.inverse(k, row);
    double sum = 0;
    for (int i = 0; i < observed_; ++i) {
      double before = 0;
      for (int j = 0; j < i; ++j) before += inverse(i, j) * covariances_[j];
      sum += covariances_[i] * (2 * before + inverse(i, i) * covariances_[i]);
    }
    return sum;
  }

  const Pass<T>& pass_;
  int components_;
  int columns_;
  RowSystems<T> systems_;
  Buffer<double> covariances_;  // of one gap with a row's observed columns

  Visit visit_{};
  int observed_ = 0;
};

/// Replaces the symmetric S by F S F'.
void sandwich(const Factor& factor, Matrix symmetric, Matrix scratch, const MatrixWork& work) {
  work.multiply(factor, symmetric, factor.rows, scratch);
  for (int i = 0; i < factor.rows; ++i) {
    for (int j = 0; j < i; ++j) std::swap(scratch(i, j), scratch(j, i));
  }
  work.multiply(factor, scratch, factor.rows, symmetric);
}

}  // namespace

template <class T>
std::unique_ptr<TileRoute<T>> observed_side(const Pass<T>& pass) {
  return std::make_unique<ObservedSide<T>>(pass);
}

template std::unique_ptr<TileRoute<float>> observed_side(const Pass<float>&);
template std::unique_ptr<TileRoute<double>> observed_side(const Pass<double>&);

void add_dual_scatter(const double* duals, const double* covariance, const Column* order,
                      double* moments, MatrixWork& work) {
  const int d = work.columns();
  const double mass = duals[0];
  // With C = U'U, going through U rather than C keeps the rounding in each direction in proportion
  // to the variance there, so that an ill-conditioned covariance stays positive definite.
  work.factor(covariance, order, d);
  const Matrix upper = work.square(2);
  for (int i = 0; i < d; ++i) {
    std::fill_n(&upper(i, 0), i, 0.0);
    std::copy_n(&work.factored()(i, i), d - i, &upper(i, i));
  }
  const Matrix scatter = work.square(0);
  for (int i = 0; i < d; ++i) {
    for (int j = 0; j <= i; ++j) scatter(i, j) = scatter(j, i) = duals[packed(i + 1, j + 1)];
  }
  sandwich({upper.data, upper.stride, 1, d, d, Factor::Shape::kUpper}, scatter, work.square(1),
           work);
  for (int i = 0; i < d; ++i) {
    for (int j = 0; j < i; ++j) scatter(i, j) = scatter(j, i) = (scatter(i, j) + scatter(j, i)) / 2;
    scatter(i, i) += mass;
  }
  sandwich({upper.data, 1, upper.stride, d, d, Factor::Shape::kLower}, scatter, work.square(1),
           work);
  for (int i = 0; i < d; ++i) {
    for (int j = 0; j <= i; ++j) moments[packed(i + 1, j + 1)] += scatter(i, j);
  }
}

}  // namespace gpuem::cpu
