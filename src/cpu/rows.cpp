#include "cpu/rows.hpp"

#include <utility>

#include "cpu/engine.hpp"
#include "cpu/labelled.hpp"
#include "cpu/packing.hpp"
#include "cpu/prepare.hpp"
#include "cpu/unpacked.hpp"

namespace gpuem::cpu {
namespace {

template <class T>
class HostRows final : public Rows {
 public:
  HostRows(Summary summary, Layout<T> layout, const Kernels& kernels)
      : summary_(std::move(summary)), layout_(std::move(layout)), kernels_(kernels) {}

  [[nodiscard]] const Summary& summary() const override { return summary_; }
  [[nodiscard]] int place() const override { return kHost; }
  [[nodiscard]] Type precision() const override {
    return sizeof(T) == sizeof(float) ? Type::kF32 : Type::kF64;
  }

  [[nodiscard]] std::unique_ptr<Engine> engine(const Job& job, Context& context) const override {
    return make_engine(layout_, kernels_, job, context);
  }

  void unpack(const Selection& selection, const Array& values, const Array& weights,
              Context& context) const override {
    if (selection.count == 0) return;
    // Rows keep their order within a group, so each has one run from the first chosen to the last.
    const Buffer<Group>& groups = layout_.groups.list;
    const int64_t lowest = selection.row(0);
    const int64_t highest = selection.row(selection.count - 1);
    Buffer<int64_t> begins(groups.size());
    Buffer<int64_t> before(groups.size() + 1, 0);  // the rows in earlier runs
    for (std::size_t g = 0; g < groups.size(); ++g) {
      const auto origins = std::span(layout_.origins).subspan(groups[g].first_row, groups[g].rows);
      const auto begin = std::ranges::lower_bound(origins, lowest);
      begins[g] = begin - origins.begin();
      before[g + 1] = before[g] + (std::ranges::upper_bound(origins, highest) - begin);
    }
    const int columns = summary_.dimension();
    const Chunks chunks = Chunks::of(before.back(), columns);
    const double operations = 50.0 * chunks.rows + 20.0 * selection.count * columns;
    context.team.run(chunks.count, operations, [&](int64_t chunk, int) {
      Buffer<double> cells(columns);
      auto g = std::ranges::upper_bound(before, chunks.first(chunk)) - before.begin() - 1;
      for (int64_t at = chunks.first(chunk), last = chunks.last(chunk); at < last; ++at) {
        while (at == before[g + 1]) ++g;
        const Group& group = groups[g];
        const int64_t within = begins[g] + at - before[g];
        const int64_t row = group.first_row + within;
        const int64_t position = selection.position(layout_.origins[row]);
        if (position < 0) continue;
        layout_.read(group, within, cells.data());
        for (int j = 0; j < columns; ++j) values.store(values.offset(position, j), cells[j]);
        if (weights) weights.store(weights.offset(position), group.idle ? 0 : weight(row));
      }
    });
  }

  [[nodiscard]] int64_t bytes() const override {
    const auto of = [](const auto& buffer) { return buffer.capacity() * sizeof(*buffer.data()); };
    return of(layout_.values) + of(layout_.origins) + of(layout_.weights) +
           of(layout_.groups.list) + of(layout_.groups.column_lists);
  }

  void outer_products(const Mixture& mixture, const Array& responsibilities,
                      std::span<const Array> outer, Context& context) const override {
    cpu::outer_products(*this, mixture, responsibilities, outer, context);
  }

  [[nodiscard]] bool label_moments(const Assignment& labels, double* centres,
                                   const Statistics& moments, Context& context) const override {
    return cpu::label_moments(layout_, kernels_, labels, centres, moments, context.team);
  }

 private:
  [[nodiscard]] double weight(int64_t row) const {
    return layout_.weights.empty() ? 1 : layout_.weights[row];
  }

  Summary summary_;
  Layout<T> layout_;
  const Kernels& kernels_;
};

template <class T>
std::unique_ptr<Rows> hold(const Table& table, Scan scan, const Kernels& kernels, Team& team) {
  Grouping grouping = group_rows(scan, team);
  scan = {.summary = std::move(scan.summary), .weighted = scan.weighted};  // frees the keys
  return std::make_unique<HostRows<T>>(
      std::move(scan.summary), pack_rows<T>(table, std::move(grouping), scan.weighted, team),
      kernels);
}

}  // namespace

std::unique_ptr<Rows> make_rows(const Table& table, Type precision, const Kernels& kernels,
                                Team& team) {
  Scan scan = scan_table(table, kernels, team);
  return precision == Type::kF32 ? hold<float>(table, std::move(scan), kernels, team)
                                 : hold<double>(table, std::move(scan), kernels, team);
}

std::unique_ptr<Rows> prepare(const Table& table, Type precision, Context& context) {
  return make_rows(table, precision, supported_kernels().front(), context.team);
}

}  // namespace gpuem::cpu
