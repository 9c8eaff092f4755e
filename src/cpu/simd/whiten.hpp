// Log-densities by whitening: a triangular matrix times a strip of rows, four of its rows at a
// time. Each column is centred when the diagonal first reaches it, and kept for the rows below.

namespace gpuem::cpu::HWY_NAMESPACE {

/// Adds the squares of whitened columns `first` and on, up to kHeight of them, to the distances.
template <int kHeight, int kWidth, class T>
HWY_INLINE void whiten_columns(const Centred<T>& rows, int row, int first, const T* whitener,
                               T* HWY_RESTRICT strip, Vector<T> (&distances)[kWidth]) {
  if constexpr (kHeight > 1) {
    if (rows.columns - first < kHeight) {
      return whiten_columns<kHeight - 1>(rows, row, first, whitener, strip, distances);
    }
  }
  whitener += whitener_entry(first, 0);
  Vector<T> white[kHeight][kWidth];
  clear(white);
  for (int j = 0; j < first; ++j, whitener += 4, strip += kWidth * kLanes<T>) {
    GPUEM_UNROLL
    for (int v = 0; v < kWidth; ++v) {
      const Vector<T> z = load(strip + v * kLanes<T>);
      GPUEM_UNROLL
      for (int i = 0; i < kHeight; ++i)
        white[i][v] = hn::MulAdd(splat(whitener[i]), z, white[i][v]);
    }
  }
  GPUEM_UNROLL
  for (int j = 0; j < kHeight; ++j, whitener += 4, strip += kWidth * kLanes<T>) {
    GPUEM_UNROLL
    for (int v = 0; v < kWidth; ++v) {
      const Vector<T> z = load_centred(rows, first + j, row + v * kLanes<T>);
      store(z, strip + v * kLanes<T>);
      GPUEM_UNROLL
      for (int i = j; i < kHeight; ++i)
        white[i][v] = hn::MulAdd(splat(whitener[i]), z, white[i][v]);
      distances[v] = hn::MulAdd(white[j][v], white[j][v], distances[v]);
    }
  }
}

/// Does as many strips of kWidth vectors as fit, from `row` on, and returns the row after them.
template <int kWidth, class T>
HWY_INLINE int whiten_strips(const Centred<T>& rows, int row, const T* whitener, T* strip,
                             T* distances) {
  for (; row + (kWidth - 1) * kLanes<T> < rows.rows; row += kWidth * kLanes<T>) {
    Vector<T> sums[1][kWidth];
    clear(sums);
    for (int first = 0; first < rows.columns; first += 4) {
      whiten_columns<4>(rows, row, first, whitener, strip, sums[0]);
    }
    GPUEM_UNROLL
    for (int v = 0; v < kWidth; ++v) store(sums[0][v], distances + row + v * kLanes<T>);
  }
  return row;
}

template <class T>
void whiten(const Centred<T>& given, const T* whitener, double constant, double* log_densities,
            T* work) {
  const Centred<T> rows = given;  // which the compiler then knows that no store changes
  HWY_ALIGN T distances[kTileRows<T>];
  const int done = whiten_strips<kBreadth>(rows, 0, whitener, work, distances);
  whiten_strips<1>(rows, done, whitener, work, distances);
  to_log_densities(distances, rows.rows, constant, log_densities);
}

}  // namespace gpuem::cpu::HWY_NAMESPACE
