#include "prepare.hpp"

#include "cpu/prepare.hpp"
#include "error.hpp"
#include "gpu.hpp"
#include "staging.hpp"

namespace gpuem {

int quicker_place(const Table& table, int64_t components, int64_t passes) {
  // In multiply-adds, of which a few cores do about 2e10 a second. Starting CUDA takes about half a
  // second, and a value crosses the bus in the time of 20.
  constexpr double kStartingCuda = 1e10;
  constexpr double kMovingValue = 20;
  constexpr double kSoftmax = 50;
  const auto rows = static_cast<double>(table.rows());
  const double d = table.columns();
  const double work =
      rows * (d * d + kSoftmax) * static_cast<double>(components) * static_cast<double>(passes);
  const bool large = work > kStartingCuda + kMovingValue * rows * d;
  return large && gpu::count() > 0 ? gpu::current() : kHost;
}

std::unique_ptr<Rows> prepare(Table table, int place, Type precision, Context& context) {
  Staging staging(place, context);
  for (Array* array : {&table.values, &table.observed, &table.weights}) {
    *array = staging.input(*array);
  }
  return place == kHost ? cpu::prepare(table, precision, context)
                        : gpu::prepare(table, precision, context);
}

std::unique_ptr<Rows> sample_rows(const Rows& rows, const Selection& selection, Context& context) {
  Staging staging(rows.place(), context);
  Table table;
  table.values =
      staging.temporary(dense(nullptr, kHost, selection.count, rows.summary().dimension()));
  table.weights = staging.temporary(dense(nullptr, kHost, selection.count));
  rows.unpack(selection, table.values, table.weights, context);
  return prepare(table, rows.place(), rows.precision(), context);
}

}  // namespace gpuem
