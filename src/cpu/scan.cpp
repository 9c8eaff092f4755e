#include "cpu/scan.hpp"

#include <bit>
#include <cmath>
#include <mutex>
#include <vector>

namespace gpuem::cpu {
namespace {

template <class T>
void read_as(const Table& table, int64_t first, int rows, double* cells) {
  const Array& values = table.values;
  const int64_t columns = table.columns();
  const int64_t step = values.strides[1];
  const double gap = table.missing_value;
  for (int i = 0; i < rows; ++i) {
    const T* row = static_cast<const T*>(values.data) + values.offset(first + i);
    for (int64_t j = 0; j < columns; ++j) cells[i * columns + j] = row[j * step];
  }
  if (std::isnan(gap)) return;
  for (int64_t at = 0; at < rows * columns; ++at) cells[at] = cells[at] == gap ? NAN : cells[at];
}

/// Which columns are observed together, as in Summary.
class Companions {
 public:
  explicit Companions(int columns)
      : words_(mask_words(columns)), all_(words_, 0), masks_(int64_t{columns} * words_, 0) {
    for (int j = 0; j < columns; ++j) all_[j / 32] |= 1U << (j % 32);
    lonely_ = all_;
  }

  void add(Key key) {
    for (int word = 0; word < words_; ++word) {
      for (std::uint32_t bits = key[word] & lonely_[word]; bits != 0; bits &= bits - 1) {
        const int bit = std::countr_zero(bits);
        std::uint32_t* mask = &masks_[(word * 32 + bit) * words_];
        std::uint32_t lacking = 0;
        for (int w = 0; w < words_; ++w) lacking |= (mask[w] |= key[w]) ^ all_[w];
        if (lacking == 0) lonely_[word] &= ~(1U << bit);
      }
    }
  }

  void merge_into(std::vector<std::uint32_t>& masks) const {
    for (std::size_t at = 0; at < masks.size(); ++at) masks[at] |= masks_[at];
  }

 private:
  int words_;
  std::vector<std::uint32_t> all_;
  std::vector<std::uint32_t> lonely_;  // the columns that still lack a companion
  Buffer<std::uint32_t> masks_;
};

/// What one chunk of rows holds.
struct Part {
  Summary summary;  // without columns or companions
  bool weighted = false;
  std::vector<ColumnSums> columns;
};

/// Fills the key but for its last bit, and returns the number of observed values.
int mark_observed(const double* row, int columns, std::span<std::uint32_t> key) {
  int observed = 0;
  for (int word = 0; word < std::ssize(key); ++word) {
    std::uint32_t bits = 0;
    for (int j = std::min(columns, word * 32 + 32) - 1; j >= word * 32; --j) {
      const int seen = static_cast<int>(!std::isnan(row[j]));
      bits = 2 * bits + seen;
      observed += seen;
    }
    key[word] = bits;
  }
  return observed;
}

/// Returns whether the row is usable.
bool count_row(int64_t row, double weight, int observed, int columns, Part& part) {
  Summary& summary = part.summary;
  if (!is_valid_weight(weight)) {
    summary.first_invalid_weight = std::min(summary.first_invalid_weight, row);
  }
  summary.any_positive_weight |= weight > 0;
  summary.gaps += columns - observed;
  if (observed == 0 || !(weight > 0)) return false;
  ++summary.usable_rows;
  summary.weight += weight;
  part.weighted |= weight != 1;
  return true;
}

void sum_columns(const double* cells, const double* weights, int64_t first, int rows, Part& part) {
  const int64_t columns = std::ssize(part.columns);
  int seen[kMostRowsPerReading];
  for (int64_t j = 0; j < columns; ++j) {
    // Listing the observed rows first avoids a branch that gaps would make unpredictable.
    int count = 0;
    for (int i = 0; i < rows; ++i) {
      seen[count] = i;
      count += static_cast<int>(!std::isnan(cells[i * columns + j]));
    }
    ColumnSums sums = part.columns[j];
    for (const int i : std::span(seen, count)) {
      const double value = cells[i * columns + j];
      if (std::isinf(value)) {
        part.summary.first_infinite_cell =
            std::min(part.summary.first_infinite_cell, (first + i) * columns + j);
      }
      sums.add(value, weights[i]);
    }
    part.columns[j] = sums;
  }
}

Part scan_chunk(const Table& table, int64_t first, int64_t last, Scan& scan,
                Companions& companions) {
  const int columns = table.columns();
  const int step = rows_per_reading(columns);
  Part part{.columns = std::vector<ColumnSums>(columns)};
  Buffer<double> cells(int64_t{step} * columns);
  Buffer<double> weights(step);
  for (; first < last; first += step) {
    const auto rows = static_cast<int>(std::min<int64_t>(step, last - first));
    read_rows(table, first, rows, cells.data());
    for (int i = 0; i < rows; ++i) {
      const auto key = std::span(scan.keys).subspan((first + i) * scan.key_words, scan.key_words);
      const int observed = mark_observed(&cells[i * columns], columns, key);
      scan.observed[first + i] = static_cast<std::uint16_t>(observed);
      weights[i] = table.weight(first + i);
      if (count_row(first + i, weights[i], observed, columns, part)) {
        companions.add(key);
      } else {
        key[columns / 32] |= 1U << (columns % 32);
      }
    }
    sum_columns(cells.data(), weights.data(), first, rows, part);
  }
  return part;
}

void merge(const Part& part, Scan& scan) {
  Summary& total = scan.summary;
  const Summary& more = part.summary;
  total.usable_rows += more.usable_rows;
  total.gaps += more.gaps;
  total.weight += more.weight;
  total.any_positive_weight |= more.any_positive_weight;
  total.first_infinite_cell = std::min(total.first_infinite_cell, more.first_infinite_cell);
  total.first_invalid_weight = std::min(total.first_invalid_weight, more.first_invalid_weight);
  for (int j = 0; j < total.dimension(); ++j) total.columns[j].merge(part.columns[j].summary());
  scan.weighted |= part.weighted;
}

}  // namespace

void read_rows(const Table& table, int64_t first, int rows, double* cells) {
  if (!table.observed && table.values.type == Type::kF64) {
    return read_as<double>(table, first, rows, cells);
  }
  if (!table.observed && table.values.type == Type::kF32) {
    return read_as<float>(table, first, rows, cells);
  }
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < table.columns(); ++j) *cells++ = table.cell(first + i, j);
  }
}

Scan scan_table(const Table& table, Team& team) {
  const int columns = table.columns();
  Scan scan{.key_words = mask_words(columns + 1)};
  scan.keys.resize(table.rows() * scan.key_words);
  scan.observed.resize(table.rows());
  scan.summary.rows = table.rows();
  scan.summary.columns.resize(columns);
  scan.summary.companions.resize(int64_t{columns} * mask_words(columns));

  const Chunks chunks = Chunks::of(table.rows(), columns);
  std::vector<Part> parts(chunks.count);
  std::mutex lock;
  team.run(chunks.count, 20.0 * table.values.size(), [&](int64_t chunk, int) {
    Companions companions(columns);
    parts[chunk] = scan_chunk(table, chunks.first(chunk), chunks.last(chunk), scan, companions);
    const std::scoped_lock held(lock);
    companions.merge_into(scan.summary.companions);
  });
  for (const Part& part : parts) merge(part, scan);
  return scan;
}

}  // namespace gpuem::cpu
