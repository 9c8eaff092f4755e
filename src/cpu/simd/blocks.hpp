// A Cholesky factorisation for each row, one row a lane, in f64 whatever the rows' precision.
//
// With A = L L', the work array holds the rows of L, then the right-hand side, then the rows of the
// inverse of L'. Every entry of these is a dot product of two rows, taken four by two at a time.
// An odd order is padded with the identity, and rows past the last are scratch.

namespace gpuem::cpu::HWY_NAMESPACE {

/// A matrix whose entries are vectors.
struct LaneMatrix {
  double* data;
  int64_t order;

  HWY_INLINE double* operator()(int64_t i, int64_t j) const {
    return data + (i * order + j) * kLanes<double>;
  }
};

/// The dot products of four rows of `a` with two of `b`, between two columns.
HWY_INLINE void dot_rows(LaneMatrix a, int i, LaneMatrix b, int j, int begin, int end,
                         Doubles (&sums)[4][2]) {
  clear(sums);
  for (int p = begin; p < end; ++p) {
    const Doubles first = load(b(j, p));
    const Doubles second = load(b(j + 1, p));
    GPUEM_UNROLL
    for (int q = 0; q < 4; ++q) {
      const Doubles entry = load(a(i + q, p));
      sums[q][0] = hn::MulAdd(entry, first, sums[q][0]);
      sums[q][1] = hn::MulAdd(entry, second, sums[q][1]);
    }
  }
}

/// Two columns of L on the diagonal: the reciprocals of its entries there, and the one between.
struct Pivots {
  Doubles first;
  Doubles between;
  Doubles second;
};

/// Finishes columns j and j + 1 of four rows, given their dot products with those rows of L.
HWY_INLINE void substitute(LaneMatrix a, int i, int j, const Doubles (&sums)[4][2],
                           const Pivots& pivots) {
  GPUEM_UNROLL
  for (int q = 0; q < 4; ++q) {
    const Doubles first = hn::Mul(hn::Sub(load(a(i + q, j)), sums[q][0]), pivots.first);
    const Doubles rest = hn::Sub(load(a(i + q, j + 1)), sums[q][1]);
    store(first, a(i + q, j));
    store(hn::Mul(hn::NegMulAdd(first, pivots.between, rest), pivots.second), a(i + q, j + 1));
  }
}

/// A product of positive numbers, with its exponent held apart so that it cannot overflow.
class LogProduct {
 public:
  HWY_INLINE LogProduct() : mantissa_(splat(1.0)), exponent_(hn::Zero(Tag<int64_t>())) {}

  HWY_INLINE void multiply(Doubles factor) {
    const Tag<int64_t> integers;
    const auto bits = hn::BitCast(integers, hn::Mul(mantissa_, factor));
    const auto exponent = hn::Sub(hn::ShiftRight<52>(bits), hn::Set(integers, 1023));
    mantissa_ = hn::BitCast(Tag<double>(), hn::Sub(bits, hn::ShiftLeft<52>(exponent)));
    exponent_ = hn::Add(exponent_, exponent);
  }

  [[nodiscard]] HWY_INLINE Doubles logarithm() const {
    return hn::MulAdd(hn::ConvertTo(Tag<double>(), exponent_), splat(std::numbers::ln2),
                      hn::Log(Tag<double>(), mantissa_));
  }

 private:
  Doubles mantissa_;
  Vector<int64_t> exponent_;
};

HWY_INLINE void gather_blocks(const Blocks& blocks, const Systems& systems, int row, LaneMatrix l) {
  const Column* columns = blocks.columns + row;
  for (int i = 0; i < blocks.order; ++i) {
    const double* lines[kLanes<double>];
    GPUEM_UNROLL
    for (int lane = 0; lane < kLanes<double>; ++lane) {
      lines[lane] = systems.matrix + columns[i * blocks.stride + lane] * systems.matrix_stride;
    }
    for (int j = 0; j <= i; ++j) {
      double* entry = l(i, j);
      GPUEM_UNROLL
      for (int lane = 0; lane < kLanes<double>; ++lane) {
        entry[lane] = lines[lane][columns[j * blocks.stride + lane]];
      }
    }
    store(load(systems.solutions + i * systems.solution_stride + row), l(l.order, i));
  }
  if (blocks.order == l.order) return;
  for (int j = 0; j < blocks.order; ++j) store(splat(0.0), l(blocks.order, j));
  store(splat(1.0), l(blocks.order, blocks.order));
  store(splat(0.0), l(l.order, blocks.order));
}

/// Finishes columns j and j + 1 of L, with reciprocals on its diagonal, and of the whitened
/// right-hand side.
HWY_INLINE void factor_columns(LaneMatrix l, int j, LogProduct& determinant) {
  Doubles sums[4][2];
  dot_rows(l, j, l, j, 0, j, sums);
  const Doubles first = hn::Sub(load(l(j, j)), sums[0][0]);
  const Doubles between = hn::Sub(load(l(j + 1, j)), sums[1][0]);
  const Doubles inverse = hn::Div(splat(1.0), first);
  const Doubles second =
      hn::NegMulAdd(hn::Mul(between, inverse), between, hn::Sub(load(l(j + 1, j + 1)), sums[1][1]));
  determinant.multiply(first);
  determinant.multiply(second);
  const Doubles root = hn::Sqrt(inverse);
  const Pivots pivots{root, hn::Mul(between, root), hn::Sqrt(hn::Div(splat(1.0), second))};
  substitute(l, j, j, sums, pivots);
  store(pivots.first, l(j, j));
  store(pivots.second, l(j + 1, j + 1));
  for (int i = j + 4; i <= l.order; i += 4) {
    dot_rows(l, i, l, j, 0, j, sums);
    substitute(l, i, j, sums, pivots);
  }
}

/// Turns the whitened right-hand side into the solution, and returns its squared length.
HWY_INLINE Doubles back_substitute(LaneMatrix l, int order, double* solutions, int64_t stride) {
  Doubles distance = splat(0.0);
  for (int j = 0; j < order; ++j) {
    distance = hn::MulAdd(load(l(l.order, j)), load(l(l.order, j)), distance);
  }
  for (int j = order - 1; j >= 0; --j) {
    Doubles rest = load(l(l.order, j));
    for (int i = order - 1; i > j; --i) {
      rest = hn::NegMulAdd(load(l(i, j)), load(l(l.order, i)), rest);
    }
    const Doubles solution = hn::Mul(rest, load(l(j, j)));
    store(solution, l(l.order, j));
    store(solution, solutions + j * stride);
  }
  return distance;
}

/// Fills `x` with the inverse of L', from each four rows' first column on.
HWY_INLINE void invert_factors(LaneMatrix l, LaneMatrix x) {
  const auto order = static_cast<int>(l.order);
  Doubles sums[4][2];
  for (int j = 0; j < order; j += 2) {
    const Pivots pivots{load(l(j, j)), load(l(j + 1, j)), load(l(j + 1, j + 1))};
    for (int i = 0; i <= j; i += 4) {
      dot_rows(x, i, l, j, i, j, sums);
      GPUEM_UNROLL
      for (int q = 0; q < 4; ++q) {
        store(splat(i + q == j ? 1.0 : 0.0), x(i + q, j));
        store(splat(i + q == j + 1 ? 1.0 : 0.0), x(i + q, j + 1));
      }
      substitute(x, i, j, sums, pivots);
    }
  }
}

/// The packed lower triangle of X X'.
HWY_INLINE void multiply_inverses(LaneMatrix x, int order, double* inverses) {
  Doubles sums[4][2];
  for (int i = 0; i < order; i += 2) {
    double* first = inverses + triangle(i) * kLanes<double>;
    double* second = inverses + triangle(i + 1) * kLanes<double>;
    for (int j = 0; j <= i; j += 4) {
      dot_rows(x, j, x, i, i, order, sums);
      GPUEM_UNROLL
      for (int q = 0; q < 4; ++q) {
        if (j + q <= i) store(sums[q][0], first + (j + q) * kLanes<double>);
        if (j + q <= i + 1 && i + 1 < order) store(sums[q][1], second + (j + q) * kLanes<double>);
      }
    }
  }
}

/// Solves `count` vectors of rows. Each stage takes them all in turn, so that the processor can
/// overlap their long chains of divisions and square roots.
HWY_INLINE void solve_batch(const Blocks& blocks, const Systems& systems, int first, int count) {
  const int order = round_up(blocks.order, 2);
  const auto matrix = [&](int64_t number) {
    return LaneMatrix{systems.work + number * (order + 4) * order * kLanes<double>, order};
  };
  LogProduct determinants[kMostBatch];
  for (int b = 0; b < count; ++b) {
    gather_blocks(blocks, systems, first + b * kLanes<double>, matrix(b));
  }
  for (int j = 0; j < order; j += 2) {
    for (int b = 0; b < count; ++b) factor_columns(matrix(b), j, determinants[b]);
  }
  for (int b = 0, row = first; b < count; ++b, row += kLanes<double>) {
    store(determinants[b].logarithm(), systems.log_determinants + row);
  }
  for (int b = 0, row = first; b < count; ++b, row += kLanes<double>) {
    store(
        back_substitute(matrix(b), blocks.order, systems.solutions + row, systems.solution_stride),
        systems.distances + row);
  }
  if (systems.inverses == nullptr) return;
  for (int b = 0, row = first; b < count; ++b, row += kLanes<double>) {
    invert_factors(matrix(b), matrix(count));
    multiply_inverses(matrix(count), blocks.order,
                      systems.inverses + int64_t{row} * triangle(blocks.order));
  }
}

inline void solve_blocks(const Blocks& given_blocks, const Systems& given_systems) {
  const Blocks blocks = given_blocks;
  const Systems systems = given_systems;
  const int batch = block_batch(blocks.order);
  for (int row = 0; row < blocks.rows; row += batch * kLanes<double>) {
    solve_batch(blocks, systems, row, std::min(batch, ceil_div(blocks.rows - row, kLanes<double>)));
  }
}

/// Adds each lane to its own line, at its own column.
HWY_INLINE void add_lanes(Doubles values, double* const (&lines)[kLanes<double>],
                          const Column* columns) {
  HWY_ALIGN double lanes[kLanes<double>];
  store(values, lanes);
  GPUEM_UNROLL
  for (int lane = 0; lane < kLanes<double>; ++lane) lines[lane][columns[lane]] += lanes[lane];
}

inline void add_blocks(const Blocks& given_blocks, const Systems& given_systems,
                       const double* shares, bool duals, double* moments) {
  static constexpr Column kFirstColumn[kLanes<double>] = {};
  const Blocks blocks = given_blocks;
  const Systems solved = given_systems;
  for (int row = 0; row < blocks.rows; row += kLanes<double>) {
    const Doubles share = load(shares + row);
    const auto idle = hn::Eq(share, splat(0.0));  // which covers the lanes past the last row
    if (hn::AllTrue(Tag<double>(), idle)) continue;
    if (duals) moments[0] += total(share);
    const Column* columns = blocks.columns + row;
    const double* inverse = solved.inverses + int64_t{row} * triangle(blocks.order);
    const double* solutions = solved.solutions + row;
    for (int i = 0; i < blocks.order; ++i) {
      double* lines[kLanes<double>];
      GPUEM_UNROLL
      for (int lane = 0; lane < kLanes<double>; ++lane) {
        lines[lane] = moments + triangle(columns[i * blocks.stride + lane] + 1);
      }
      const Doubles solution = load(solutions + i * solved.solution_stride);
      if (duals) add_lanes(hn::IfThenZeroElse(idle, hn::Mul(share, solution)), lines, kFirstColumn);
      GPUEM_UNROLL
      for (double*& line : lines) ++line;
      for (int j = 0; j <= i; ++j, inverse += kLanes<double>) {
        Doubles entry = load(inverse);
        if (duals)
          entry = hn::MulSub(solution, load(solutions + j * solved.solution_stride), entry);
        add_lanes(hn::IfThenZeroElse(idle, hn::Mul(share, entry)), lines,
                  columns + j * blocks.stride);
      }
    }
  }
}

}  // namespace gpuem::cpu::HWY_NAMESPACE
