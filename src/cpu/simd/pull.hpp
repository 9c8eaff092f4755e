// The rows of the precision at a row's gaps, times the row: a few dot products in place of a dense
// product. Lanes are columns, and four rows share each sum across them.

namespace gpuem::cpu::HWY_NAMESPACE {

/// The mean minus four rows, with zeros at their gaps.
template <class T>
HWY_INLINE void negate_centred(const Ragged<T>& rows, int first, T* negated) {
  for (int64_t j = 0; j < rows.width; j += kLanes<T>) {
    const Vector<T> high = load(rows.centre.high + j);
    const Vector<T> low = load(rows.centre.low + j);
    GPUEM_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Vector<T> values = load(rows.values + (first + i) * rows.width + j);
      store(hn::IfThenElseZero(hn::Eq(values, values), hn::Add(hn::Sub(high, values), low)),
            negated + 4 * j + i * kLanes<T>);
    }
  }
}

template <class T>
void pull(const Ragged<T>& given, const Blocks& given_gaps, double* pulls, int64_t stride,
          T* work) {
  const Ragged<T> rows = given;
  const Blocks gaps = given_gaps;
  for (int first = 0; first < gaps.rows; first += 4) {
    negate_centred(rows, first, work);
    for (int gap = 0; gap < gaps.order; ++gap) {
      const Column* columns = gaps.columns + gap * gaps.stride + first;
      Vector<T> sums[1][4];
      clear(sums);
      for (int64_t j = 0; j < rows.width; j += kLanes<T>) {
        GPUEM_UNROLL
        for (int i = 0; i < 4; ++i) {
          sums[0][i] = hn::MulAdd(load(rows.precision + columns[i] * rows.width + j),
                                  load(work + 4 * j + i * kLanes<T>), sums[0][i]);
        }
      }
      double totals[4] = {};
      add_totals(sums[0], 1, totals);
      std::copy_n(totals, 4, pulls + gap * stride + first);
    }
  }
}

}  // namespace gpuem::cpu::HWY_NAMESPACE
