// The summary of a run of one column. Lanes are rows.

namespace gpuem::cpu::HWY_NAMESPACE {

inline ColumnSummary summarise(const double* values, const double* weights, int rows,
                               std::uint64_t mark, std::uint64_t* marks) {
  const Doubles zero = splat(0.0);
  Doubles weight = zero;
  Doubles sum = zero;
  Doubles magnitude = zero;
  Doubles minimum = splat(HUGE_VAL);
  Doubles maximum = splat(-HUGE_VAL);
  const auto counts = [&](int row) {
    return hn::And(hn::Eq(load(values + row), load(values + row)),
                   hn::Gt(load(weights + row), zero));
  };
  for (int row = 0; row < rows; row += kLanes<double>) {
    const Doubles value = load(values + row);
    const auto observed = hn::Eq(value, value);
    const auto added =
        hn::IfThenElseZero(hn::RebindMask(Tag<std::uint64_t>(), observed), splat(mark));
    store(hn::Add(load(marks + row), added), marks + row);
    magnitude = hn::Max(magnitude, hn::IfThenElseZero(observed, hn::Abs(value)));
    const auto counted = counts(row);
    weight = hn::Add(weight, hn::IfThenElseZero(counted, load(weights + row)));
    sum = hn::Add(sum, hn::IfThenElseZero(counted, hn::Mul(load(weights + row), value)));
    minimum = hn::Min(minimum, hn::IfThenElse(counted, value, splat(HUGE_VAL)));
    maximum = hn::Max(maximum, hn::IfThenElse(counted, value, splat(-HUGE_VAL)));
  }
  ColumnSummary summary{.weight = total(weight),
                        .minimum = hn::GetLane(hn::MinOfLanes(Tag<double>(), minimum)),
                        .maximum = hn::GetLane(hn::MaxOfLanes(Tag<double>(), maximum)),
                        .magnitude = hn::GetLane(hn::MaxOfLanes(Tag<double>(), magnitude))};
  if (summary.weight == 0) return summary;

  // Sums about a rough mean cancel nothing, and are exact for a constant column.
  const double rough = total(sum) / summary.weight;
  const double origin =
      rough > summary.minimum ? std::min(rough, summary.maximum) : summary.minimum;
  Doubles squares = sum = zero;
  for (int row = 0; row < rows; row += kLanes<double>) {
    const Doubles distance =
        hn::IfThenElseZero(counts(row), hn::Sub(load(values + row), splat(origin)));
    const Doubles pull = hn::IfThenElseZero(counts(row), hn::Mul(load(weights + row), distance));
    sum = hn::Add(sum, pull);
    squares = hn::MulAdd(pull, distance, squares);
  }
  const double shift = total(sum) / summary.weight;
  summary.mean = origin + shift;
  summary.squares = std::max(0.0, total(squares) - shift * total(sum));
  return summary;
}

}  // namespace gpuem::cpu::HWY_NAMESPACE
