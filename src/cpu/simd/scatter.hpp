// The moments of a tile: the products of (1, z) with itself, summed over rows in registers and
// across lanes once a block. Each band of four entries is centred when the diagonal reaches it.

namespace gpuem::cpu::HWY_NAMESPACE {

template <class T>
struct Scatter {
  Centred<T> rows;
  const T* shares;
  double scale;  // by which the shares were divided
  T* centred;    // (1, z), as far as the current band
  T* weighted;   // the current band times the shares
};

/// Fills the band of up to kHeight entries from `first`, and adds its products with itself.
template <int kHeight, class T>
HWY_INLINE void scatter_diagonal(const Scatter<T>& tile, int first, double* moments) {
  if constexpr (kHeight > 1) {
    if (tile.rows.columns + 1 - first < kHeight)
      return scatter_diagonal<kHeight - 1>(tile, first, moments);
  }
  constexpr int kFours = ceil_div(triangle(kHeight), 4);
  Vector<T> sums[kFours][4];
  clear(sums);
  T* centred = tile.centred + first * kWorkStride<T>;
  for (int row = 0; row < tile.rows.rows; row += kLanes<T>) {
    const Vector<T> share = load(tile.shares + row);
    Vector<T> z[kHeight];
    GPUEM_UNROLL
    for (int i = 0; i < kHeight; ++i) {
      z[i] = i == 0 && first == 0 ? splat(T{1}) : load_centred(tile.rows, first + i - 1, row);
      const Vector<T> weighted = hn::Mul(share, z[i]);
      if constexpr (kHeight == 4) store(z[i], centred + i * kWorkStride<T> + row);
      store(weighted, tile.weighted + i * kWorkStride<T> + row);
      GPUEM_UNROLL
      for (int j = 0; j <= i; ++j) {
        Vector<T>& sum = sums[packed(i, j) / 4][packed(i, j) % 4];
        sum = hn::MulAdd(weighted, z[j], sum);
      }
    }
  }
  double totals[4 * kFours] = {};
  GPUEM_UNROLL
  for (int four = 0; four < kFours; ++four) add_totals(sums[four], tile.scale, totals + 4 * four);
  GPUEM_UNROLL
  for (int i = 0; i < kHeight; ++i) {
    double* line = moments + triangle(first + i) + first;
    GPUEM_UNROLL
    for (int j = 0; j <= i; ++j) line[j] += totals[packed(i, j)];
  }
}

/// Adds the products of up to kHeight entries from `top`, in the band that starts at `first`, with
/// those of all earlier bands.
template <int kHeight, class T>
HWY_INLINE void scatter_band(const Scatter<T>& tile, int first, int top, double* moments) {
  if constexpr (kHeight > 1) {
    if (tile.rows.columns + 1 - top < kHeight)
      return scatter_band<kHeight - 1>(tile, first, top, moments);
  }
  const T* weighted = tile.weighted + (top - first) * kWorkStride<T>;
  for (int left = 0; left < first; left += 4) {
    const T* centred = tile.centred + left * kWorkStride<T>;
    Vector<T> sums[kHeight][4];
    clear(sums);
    for (int row = 0; row < tile.rows.rows; row += kLanes<T>) {
      GPUEM_UNROLL
      for (int j = 0; j < 4; ++j) {
        const Vector<T> z = load(centred + j * kWorkStride<T> + row);
        GPUEM_UNROLL
        for (int i = 0; i < kHeight; ++i) {
          sums[i][j] = hn::MulAdd(load(weighted + i * kWorkStride<T> + row), z, sums[i][j]);
        }
      }
    }
    GPUEM_UNROLL
    for (int i = 0; i < kHeight; ++i) {
      add_totals(sums[i], tile.scale, moments + triangle(top + i) + left);
    }
  }
}

template <class T>
void scatter(const Centred<T>& rows, const double* shares, double* moments, T* work) {
  HWY_ALIGN T weighted[4 * kWorkStride<T>];
  HWY_ALIGN float narrow[kTileRows<float>];
  const Shares<T> parts = shares_as<T>(shares, rows.rows, narrow);
  if (parts.mass == 0) return;
  const Scatter<T> tile{rows, parts.data, parts.scale, work, weighted};
  for (int first = 0; first <= rows.columns; first += 4) {
    scatter_diagonal<4>(tile, first, moments);
    for (int top = first; top < first + 4 && top <= rows.columns; top += kBreadth) {
      scatter_band<kBreadth>(tile, first, top, moments);
    }
  }
}

}  // namespace gpuem::cpu::HWY_NAMESPACE
