// What the kernels share: vector types, the sizes of register blocks, and sums across lanes.

/// Unrolls a loop over a register block, so that its array stays in registers.
#define GPUEM_UNROLL _Pragma("GCC unroll 16")

namespace gpuem::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<T>()));

using Doubles = Vector<double>;

/// A block of 4 x kBreadth sums takes half the registers.
inline constexpr int kBreadth = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;

template <class T>
HWY_INLINE Vector<T> splat(T value) {
  return hn::Set(Tag<T>(), value);
}

template <class T>
HWY_INLINE Vector<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class T>
HWY_INLINE void store(Vector<T> vector, T* to) {
  hn::StoreU(vector, Tag<T>(), to);
}

HWY_INLINE Doubles load_doubles(const double* from) { return load(from); }

HWY_INLINE Doubles load_doubles(const float* from) {
  return hn::PromoteTo(Tag<double>(), hn::LoadU(hn::Rebind<float, Tag<double>>(), from));
}

HWY_INLINE double total(Doubles vector) {
  return hn::GetLane(hn::SumOfLanes(Tag<double>(), vector));
}

template <class V, int kRows, int kColumns>
HWY_INLINE void clear(V (&block)[kRows][kColumns]) {
  GPUEM_UNROLL
  for (int i = 0; i < kRows; ++i) {
    GPUEM_UNROLL
    for (int j = 0; j < kColumns; ++j) block[i][j] = hn::Zero(hn::DFromV<V>());
  }
}

/// The centred values of a column, from this row on.
template <class T>
HWY_INLINE Vector<T> load_centred(const Centred<T>& rows, int column, int row) {
  const int64_t at = column * rows.stride + row;
  Vector<T> values = load(rows.values + at);
  if (rows.present == nullptr) {
    values = hn::Sub(values, splat(rows.centre.high[column]));
    return sizeof(T) == sizeof(double) ? values : hn::Sub(values, splat(rows.centre.low[column]));
  }
  const Vector<T> present = load(rows.present + at);
  values = hn::NegMulAdd(present, splat(rows.centre.high[column]), values);
  if constexpr (sizeof(T) == sizeof(double)) return values;
  return hn::NegMulAdd(present, splat(rows.centre.low[column]), values);
}

/// Sets each log-density to `constant` minus half the squared distance. One that overflowed is held
/// finite, so that the row's responsibilities still sum to 1.
template <class T>
HWY_INLINE void to_log_densities(const T* distances, int rows, double constant,
                                 double* log_densities) {
  const Doubles farthest = splat<double>(std::numeric_limits<T>::max());
  for (int row = 0; row < rows; row += kLanes<double>) {
    const Doubles distance = load_doubles(distances + row);
    const Doubles finite = hn::IfThenElse(hn::Gt(distance, farthest), farthest, distance);
    store(hn::MulAdd(finite, splat(-0.5), splat(constant)), log_densities + row);
  }
}

/// A component's shares of a tile, in the type of the rows.
template <class T>
struct Shares {
  const T* data;
  double scale;  // by which they were divided
  double mass;
};

/// In f32 they are written to `room` as parts of their total, so that any weights stay in range.
template <class T>
HWY_INLINE Shares<T> shares_as(const double* shares, int rows, float* room) {
  const int padded = round_up(rows, kLanes<T>);
  Doubles sums = splat(0.0);
  for (int row = 0; row < padded; row += kLanes<double>) sums = hn::Add(sums, load(shares + row));
  const double mass = total(sums);
  if constexpr (sizeof(T) == sizeof(double)) {
    return {shares, 1, mass};
  } else {
    const hn::Rebind<float, Tag<double>> floats;
    const Doubles scale = splat(1 / mass);
    for (int row = 0; row < padded; row += kLanes<double>) {
      hn::StoreU(hn::DemoteTo(floats, hn::Mul(load(shares + row), scale)), floats, room + row);
    }
    return {room, mass, mass};
  }
}

#if HWY_TARGET == HWY_SCALAR

template <class V>
HWY_INLINE void add_totals(const V (&vectors)[4], double scale, double* sums) {
  for (int i = 0; i < 4; ++i) sums[i] += scale * hn::GetLane(vectors[i]);
}

#else

/// The sum of a vector's 128-bit blocks.
template <class V>
HWY_INLINE auto fold(V vector) {
  if constexpr (sizeof(V) == 16) {
    return vector;
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return fold(hn::Add(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)));
  }
}

/// Halves the lanes of each block of `a` and `b` by adding, and interleaves the results.
template <class V>
HWY_INLINE V interleave_sums(V a, V b) {
  const hn::DFromV<V> tag;
  return hn::Add(hn::InterleaveLower(tag, a, b), hn::InterleaveUpper(tag, a, b));
}

/// Adds `scale` times the total of each vector's lanes to one of four sums.
template <class V>
HWY_INLINE void add_totals(const V (&vectors)[4], double scale, double* sums) {
  const hn::Full128<double> pair;
  hn::Vec<decltype(pair)> low;
  hn::Vec<decltype(pair)> high;
  if constexpr (sizeof(hn::TFromV<V>) == sizeof(double)) {
    low = fold(interleave_sums(vectors[0], vectors[1]));
    high = fold(interleave_sums(vectors[2], vectors[3]));
  } else {
    const hn::Full64<float> half;
    const auto all = fold(interleave_sums(interleave_sums(vectors[0], vectors[2]),
                                          interleave_sums(vectors[1], vectors[3])));
    low = hn::PromoteTo(pair, hn::LowerHalf(half, all));
    high = hn::PromoteTo(pair, hn::UpperHalf(half, all));
  }
  hn::StoreU(hn::MulAdd(low, hn::Set(pair, scale), hn::LoadU(pair, sums)), pair, sums);
  hn::StoreU(hn::MulAdd(high, hn::Set(pair, scale), hn::LoadU(pair, sums + 2)), pair, sums + 2);
}

#endif

}  // namespace gpuem::cpu::HWY_NAMESPACE
