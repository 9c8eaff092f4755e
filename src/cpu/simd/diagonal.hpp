// Log-densities and moments under diagonal covariances. Both work on differences from each mean, so
// nothing cancels. A few components share each load of the rows, or a few columns each of a share.

namespace gpuem::cpu::HWY_NAMESPACE {

/// The squared distances of kWidth vectors of rows from kCount components.
template <int kCount, int kWidth, bool kGaps, class T>
HWY_INLINE void measure_strip(const Cells<T>& cells, int row, const DiagonalNormals<T>& normals,
                              T* distances) {
  Vector<T> sums[kCount][kWidth];
  clear(sums);
  for (int j = 0; j < cells.width; ++j) {
    const T* values = cells.values + j * cells.stride + row;
    GPUEM_UNROLL
    for (int k = 0; k < kCount; ++k) {
      const Standardiser<T>& column = normals(k, cells.columns[j]);
      GPUEM_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        const Vector<T> x = load(values + v * kLanes<T>);
        Vector<T> white =
            hn::MulAdd(hn::Sub(x, splat(column.centre)), splat(column.scale), splat(column.offset));
        if constexpr (kGaps) white = hn::IfThenElseZero(hn::Eq(x, x), white);
        sums[k][v] = hn::MulAdd(white, white, sums[k][v]);
      }
    }
  }
  GPUEM_UNROLL
  for (int k = 0; k < kCount; ++k) {
    GPUEM_UNROLL
    for (int v = 0; v < kWidth; ++v) {
      store(sums[k][v], distances + k * kTileRows<T> + row + v * kLanes<T>);
    }
  }
}

template <int kCount, bool kGaps, class T>
HWY_INLINE void measure_rows(const Cells<T>& cells, const DiagonalNormals<T>& normals,
                             T* distances) {
  if constexpr (kCount > 1) {
    if (normals.count < kCount) return measure_rows<kCount - 1, kGaps>(cells, normals, distances);
  }
  int row = 0;
  for (; row + (kBreadth - 1) * kLanes<T> < cells.rows; row += kBreadth * kLanes<T>) {
    measure_strip<kCount, kBreadth, kGaps>(cells, row, normals, distances);
  }
  for (; row < cells.rows; row += kLanes<T>) {
    measure_strip<kCount, 1, kGaps>(cells, row, normals, distances);
  }
}

template <class T>
void score_diagonal(const Cells<T>& cells, const DiagonalNormals<T>& normals,
                    const double* constants, double* log_densities) {
  HWY_ALIGN T distances[kScoredTogether * kTileRows<T>];
  if (cells.with_gaps) {
    measure_rows<kScoredTogether, true>(cells, normals, distances);
  } else {
    measure_rows<kScoredTogether, false>(cells, normals, distances);
  }
  for (int k = 0; k < normals.count; ++k) {
    to_log_densities(distances + k * kTileRows<T>, cells.rows, constants[k],
                     log_densities + k * kRowStride);
  }
}

/// Adds up to kCount columns, from `first` on, to one component's sums. The shares were divided by
/// `scale`.
template <int kCount, bool kGaps, class T>
HWY_INLINE void sum_columns(const Cells<T>& cells, int first, const Standardiser<T>* normal,
                            const T* shares, double scale, FourSums& out) {
  if constexpr (kCount > 1) {
    if (cells.width - first < kCount) {
      return sum_columns<kCount - 1, kGaps>(cells, first, normal, shares, scale, out);
    }
  }
  Vector<T> sums[3][4];
  clear(sums);
  for (int row = 0; row < cells.rows; row += kLanes<T>) {
    const Vector<T> share = load(shares + row);
    GPUEM_UNROLL
    for (int j = 0; j < kCount; ++j) {
      const Vector<T> x = load(cells.values + (first + j) * cells.stride + row);
      Vector<T> z = hn::Sub(x, splat(normal[cells.columns[first + j]].centre));
      if constexpr (kGaps) {
        z = hn::IfThenElseZero(hn::Eq(x, x), z);
        sums[2][j] = hn::Add(sums[2][j], hn::IfThenZeroElse(hn::Eq(x, x), share));
      }
      const Vector<T> weighted = hn::Mul(share, z);
      sums[0][j] = hn::Add(sums[0][j], weighted);
      sums[1][j] = hn::MulAdd(weighted, z, sums[1][j]);
    }
  }
  add_totals(sums[0], scale, out.values);
  add_totals(sums[1], scale, out.squares);
  if constexpr (kGaps) add_totals(sums[2], scale, out.gaps);
}

template <class T>
void sum_diagonal(const Cells<T>& given, const DiagonalNormals<T>& given_normals,
                  const double* shares, double* masses, FourSums* sums) {
  const Cells<T> cells = given;
  const DiagonalNormals<T> normals = given_normals;
  HWY_ALIGN float room[kSummedTogether][kWorkStride<float>];
  Shares<T> parts[kSummedTogether];
  for (int k = 0; k < normals.count; ++k) {
    parts[k] = shares_as<T>(shares + k * kRowStride, cells.rows, room[k]);
    masses[k] += parts[k].mass;
  }
  const int64_t fours = ceil_div(cells.width, 4);
  for (int four = 0; four < fours; ++four) {
    for (int k = 0; k < normals.count; ++k) {
      if (parts[k].mass == 0) continue;
      FourSums& out = sums[k * fours + four];
      if (cells.with_gaps) {
        sum_columns<4, true>(cells, 4 * four, &normals(k, 0), parts[k].data, parts[k].scale, out);
      } else {
        sum_columns<4, false>(cells, 4 * four, &normals(k, 0), parts[k].data, parts[k].scale, out);
      }
    }
  }
}

}  // namespace gpuem::cpu::HWY_NAMESPACE
