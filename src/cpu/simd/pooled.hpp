// What sets tied components apart from their common normal, in f64 whatever the rows' precision.
//
// For a row with a pattern of its own, let B be the inverse of its block, s its common solution,
// and t a component's entries of Differences at the block's columns. The component's solution is
// s + B t on the missing side, and s - B t on the observed side.

namespace gpuem::cpu::HWY_NAMESPACE {

template <class T>
void centre(const Centred<T>& given, double* centred) {
  const Centred<T> rows = given;
  for (int j = 0; j < rows.columns; ++j) {
    const Doubles high = splat<double>(rows.centre.high[j]);
    const Doubles mean = hn::Add(high, splat<double>(rows.centre.low[j]));
    for (int row = 0; row < rows.rows; row += kLanes<double>) {
      const int64_t at = j * rows.stride + row;
      const Doubles present = rows.present ? load_doubles(rows.present + at) : splat(1.0);
      store(hn::NegMulAdd(present, mean, load_doubles(rows.values + at)),
            centred + j * kRowStride + row);
    }
  }
}

template <int kHeight>
HWY_INLINE void add_dots_of(const double* left, const double* right, int width, int rows,
                            Matrix sums) {
  for (int first = 0; first < width; first += 4) {
    Doubles dots[kHeight][4];
    clear(dots);
    for (int row = 0; row < rows; row += kLanes<double>) {
      GPUEM_UNROLL
      for (int j = 0; j < 4; ++j) {
        const Doubles values = load(right + (first + j) * kRowStride + row);
        GPUEM_UNROLL
        for (int i = 0; i < kHeight; ++i) {
          dots[i][j] = hn::MulAdd(load(left + i * kRowStride + row), values, dots[i][j]);
        }
      }
    }
    GPUEM_UNROLL
    for (int i = 0; i < kHeight; ++i) add_totals(dots[i], 1, &sums(i, first));
  }
}

inline void add_dots(const double* left, int height, const double* right, int width, int rows,
                     Matrix sums) {
  int i = 0;
  for (; i + kBreadth <= height; i += kBreadth) {
    add_dots_of<kBreadth>(left + i * kRowStride, right, width, rows, {&sums(i, 0), sums.stride});
  }
  for (; i < height; ++i) {
    add_dots_of<1>(left + i * kRowStride, right, width, rows, {&sums(i, 0), sums.stride});
  }
}

/// B t for one vector of rows and a batch of components. Rows past the last are scratch.
struct Shifter {
  HWY_INLINE Shifter(const Blocks& blocks, const Systems& solved, const Differences& given, int row)
      : differences(given),
        order(blocks.order),
        columns(blocks.columns + row),
        stride(blocks.stride),
        inverse(solved.inverses + int64_t{row} * triangle(order)),
        solutions{solved.solutions + row, solved.solution_stride},
        square{given.work, order},
        entries{square(order + 4, 0), order},
        shifts{entries(kShiftedTogether, 0), kShiftedTogether} {
    const double* from = inverse;
    for (int i = 0; i < order; ++i) {
      for (int j = 0; j <= i; ++j, from += kLanes<double>) {
        store(load(from), square(i, j));
        store(load(from), square(j, i));
      }
    }
  }

  /// Takes the batch that starts at this component, and returns its size.
  [[nodiscard]] HWY_INLINE int shift(int first) const {
    const int count = std::min(kShiftedTogether, differences.components - first);
    for (int k = 0; k < count; ++k) {
      const double* line = differences.table + (first + k) * differences.stride;
      for (int i = 0; i < order; ++i) {
        double* entry = entries(k, i);
        GPUEM_UNROLL
        for (int lane = 0; lane < kLanes<double>; ++lane)
          entry[lane] = line[columns[i * stride + lane]];
      }
    }
    Doubles sums[4][2];
    for (int i = 0; i < order; i += 4) {
      for (int k = 0; k < count; k += 2) {
        dot_rows(square, i, entries, k, 0, order, sums);
        GPUEM_UNROLL
        for (int q = 0; q < 4; ++q) {
          store(sums[q][0], shifts(i + q, k));
          store(sums[q][1], shifts(i + q, k + 1));
        }
      }
    }
    return count;
  }

  /// A component's solution after this part of its shift, but on the missing side without s, which
  /// is in the completed row.
  [[nodiscard]] HWY_INLINE Doubles moved(int i, int k, double part) const {
    const Doubles move = hn::Mul(splat(part), load(shifts(i, k)));
    return differences.duals ? hn::Sub(load(&solutions(i, 0)), move) : move;
  }

  Differences differences;
  int order;
  const Column* columns;
  int64_t stride;
  double* inverse;  // B, packed
  Matrix solutions;
  LaneMatrix square;   // B
  LaneMatrix entries;  // t, components x order
  LaneMatrix shifts;   // B t, order x components
};

inline void score_differences(const Blocks& blocks, const Systems& solved,
                              const Differences& differences, double* log_densities) {
  for (int row = 0; row < blocks.rows; row += kLanes<double>) {
    const Shifter shifter(blocks, solved, differences, row);
    for (int first = 0; first < differences.components; first += kShiftedTogether) {
      for (int k = 0, count = shifter.shift(first); k < count; ++k) {
        double* out = log_densities + (first + k) * kRowStride + row;
        Doubles sum = load(out);
        for (int i = 0; i < shifter.order; ++i) {
          sum = hn::MulAdd(load(shifter.entries(k, i)), shifter.moved(i, k, 0.5), sum);
        }
        store(sum, out);
      }
    }
  }
}

/// Adds `sign` times the lower triangle of A B', over `count` columns, to a packed one.
HWY_INLINE void add_products(LaneMatrix a, LaneMatrix b, int order, int count, double sign,
                             double* lower) {
  const auto add = [&](Doubles product, int i, int j) HWY_ATTR {
    double* entry = lower + (triangle(i) + j) * kLanes<double>;
    if (j <= i && i < order) store(hn::MulAdd(splat(sign), product, load(entry)), entry);
  };
  Doubles sums[4][2];
  for (int i = 0; i < order; i += 2) {
    for (int j = 0; j <= i; j += 4) {
      dot_rows(b, j, a, i, 0, count, sums);
      GPUEM_UNROLL
      for (int q = 0; q < 4; ++q) {
        add(sums[q][0], i, j + q);
        add(sums[q][1], i + 1, j + q);
      }
    }
  }
}

/// For one vector of rows. `shares` starts at them, and `weights` are their totals.
HWY_INLINE void mix_shifts(const Shifter& shifter, const double* shares, Doubles weights,
                           Matrix sums) {
  const int order = shifter.order;
  const double sign = shifter.differences.duals ? -1 : 1;
  const Doubles zero = splat(0.0);
  const auto idle = hn::Eq(weights, zero);  // which covers the lanes past the last row
  const Doubles scale = hn::IfThenZeroElse(idle, hn::Div(splat(1.0), weights));
  const LaneMatrix weighted{shifter.shifts(order + 4, 0), kShiftedTogether};
  const LaneMatrix mean{weighted(order + 4, 0), 1};
  for (int i = 0; i < order; ++i) store(zero, mean(i, 0));
  for (int first = 0; first < shifter.differences.components; first += kShiftedTogether) {
    const int count = shifter.shift(first);
    for (int i = 0; i < order; ++i) {
      Doubles sum = load(mean(i, 0));
      for (int k = 0; k < count; ++k) {
        const Doubles share = load(shares + (first + k) * kRowStride);
        const Doubles part = hn::Mul(hn::Mul(share, scale), load(shifter.shifts(i, k)));
        store(part, weighted(i, k));
        sum = hn::Add(sum, part);
        double* lines[kLanes<double>];
        std::fill_n(lines, kLanes<double>, &sums(first + k, 0));
        add_lanes(hn::IfThenZeroElse(idle, hn::Mul(share, shifter.moved(i, k, 1))), lines,
                  shifter.columns + i * shifter.stride);
      }
      store(sum, mean(i, 0));
    }
    add_products(weighted, shifter.shifts, order, count, sign, shifter.inverse);
  }
  add_products(mean, mean, order, 1, -sign, shifter.inverse);
  for (int i = 0; i < order; ++i) {
    double* solution = &shifter.solutions(i, 0);
    store(hn::MulAdd(splat(sign), load(mean(i, 0)), load(solution)), solution);
  }
}

inline void add_differences(const Blocks& blocks, const Systems& solved,
                            const Differences& differences, const double* shares,
                            const double* weights, Matrix sums) {
  for (int row = 0; row < blocks.rows; row += kLanes<double>) {
    mix_shifts({blocks, solved, differences, row}, shares + row, load(weights + row), sums);
  }
}

}  // namespace gpuem::cpu::HWY_NAMESPACE
