#include "cpu/scan.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <vector>

namespace gpuem::cpu {
namespace {

/// Some rows and columns of a table, and how a copy of them is laid out.
struct Block {
  int64_t first_row;
  int rows;
  int first_column;
  int columns;
  int64_t row_step;
  int64_t column_step;
};

/// Copies the block in the order of the table's memory, from `cell(row, column)`.
template <class Cell>
void copy_block(const Block& block, bool by_row, double* cells, const Cell& cell) {
  const auto copy = [&](int i, int j) {
    cells[i * block.row_step + j * block.column_step] =
        cell(block.first_row + i, block.first_column + j);
  };
  constexpr int kShortRow = 8;
  if (by_row && block.columns > kShortRow) {
    for (int i = 0; i < block.rows; ++i) {
      for (int j = 0; j < block.columns; ++j) copy(i, j);
    }
  } else {
    for (int j = 0; j < block.columns; ++j) {
      for (int i = 0; i < block.rows; ++i) copy(i, j);
    }
  }
}

/// With NaN for gaps.
void read_block(const Table& table, const Block& block, double* cells) {
  const Array& values = table.values;
  const bool by_row = std::abs(values.strides[1]) < std::abs(values.strides[0]);
  const auto read_as = [&]<class T>(const T* data) {
    const auto value = [&](int64_t i, int j) { return double{data[values.offset(i, j)]}; };
    if (std::isnan(table.missing_value)) return copy_block(block, by_row, cells, value);
    copy_block(block, by_row, cells, [&, gap = table.missing_value](int64_t i, int j) {
      return value(i, j) == gap ? NAN : value(i, j);
    });
  };
  if (!table.observed && values.type == Type::kF64)
    return read_as(static_cast<const double*>(values.data));
  if (!table.observed && values.type == Type::kF32)
    return read_as(static_cast<const float*>(values.data));
  copy_block(block, by_row, cells, [&](int64_t i, int j) { return table.cell(i, j); });
}

/// Which columns are observed together, as in Summary.
class Companions {
 public:
  explicit Companions(int columns)
      : words_(mask_words(columns)),
        lonely_count_(columns),
        all_(words_, 0),
        masks_(int64_t{columns} * words_, 0) {
    for (int j = 0; j < columns; ++j) all_[j / 32] |= 1U << (j % 32);
    lonely_ = all_;
  }

  void add(Key key) {
    for (int word = 0; lonely_count_ > 0 && word < words_; ++word) {
      for (std::uint32_t bits = key[word] & lonely_[word]; bits != 0; bits &= bits - 1) {
        const int bit = std::countr_zero(bits);
        std::uint32_t* mask = &masks_[(word * 32 + bit) * words_];
        std::uint32_t lacking = 0;
        for (int w = 0; w < words_; ++w) lacking |= (mask[w] |= key[w]) ^ all_[w];
        if (lacking != 0) continue;
        lonely_[word] &= ~(1U << bit);
        --lonely_count_;
      }
    }
  }

  void merge_into(std::vector<std::uint32_t>& masks) const {
    for (std::size_t at = 0; at < masks.size(); ++at) masks[at] |= masks_[at];
  }

 private:
  int words_;
  int lonely_count_;
  std::vector<std::uint32_t> all_;
  std::vector<std::uint32_t> lonely_;  // the columns that still lack a companion
  Buffer<std::uint32_t> masks_;
};

/// Scans a chunk, a run of rows and a word of their keys at a time.
class Scanner {
 public:
  Scanner(const Table& table, const Kernels& kernels, Scan& scan)
      : table_(table),
        kernels_(kernels),
        scan_(scan),
        cells_(int64_t{kStride} * std::min(kWord, table.columns())) {
    part.columns.resize(table.columns());
  }

  void add(int64_t first, int64_t last, Companions& companions) {
    for (; first < last; first += kRun) {
      const auto rows = static_cast<int>(std::min<int64_t>(kRun, last - first));
      weights_.fill(1);
      for (int i = 0; table_.weights && i < rows; ++i) weights_[i] = table_.weight(first + i);
      std::fill_n(&scan_.observed[first], rows, 0);
      for (int word = 0; word < scan_.key_words; ++word) add_word(first, rows, word);
      count_rows(first, rows, companions);
    }
  }

  Summary part;  // without companions
  bool weighted = false;

 private:
  static constexpr int kWord = 32;
  static constexpr int kRun = 256;
  static constexpr int kStride = kRun + 8;  // which spreads the columns over the cache's sets

  void add_word(int64_t first, int rows, int word) {
    const int columns = std::min(kWord, table_.columns() - word * kWord);
    read_block(table_, {first, rows, word * kWord, columns, 1, kStride}, cells_.data());
    // Each has a word of a key, and above that the number of its bits.
    std::array<std::uint64_t, kRun> marks{};
    for (int bit = 0; bit < columns; ++bit) {
      const int column = word * kWord + bit;
      double* const values = &cells_[int64_t{bit} * kStride];
      std::fill(values + rows, values + round_up(rows, kMostLanes), NAN);
      const std::uint64_t mark = std::uint64_t{1} << kWord | std::uint64_t{1} << bit;
      const ColumnSummary run =
          kernels_.summarise(values, weights_.data(), rows, mark, marks.data());
      part.columns[column].merge(run);
      if (!std::isinf(run.magnitude)) continue;
      const auto* infinite =
          std::find_if(values, values + rows, [](double x) { return std::isinf(x); });
      part.first_infinite_cell = std::min(
          part.first_infinite_cell, (part.rows + (infinite - values)) * table_.columns() + column);
    }
    const int64_t words = scan_.key_words;
    for (int i = 0; i < rows; ++i) {
      scan_.keys[(first + i) * words + word] = static_cast<std::uint32_t>(marks[i]);
      scan_.observed[first + i] += marks[i] >> kWord;
    }
  }

  void count_rows(int64_t first, int rows, Companions& companions) {
    const int columns = table_.columns();
    double total = 0;
    int64_t values = 0;
    for (int i = 0; i < rows; ++i) {
      const int64_t row = first + i;
      const double weight = weights_[i];
      if (!is_valid_weight(weight))
        part.first_invalid_weight = std::min(part.first_invalid_weight, part.rows + i);
      part.any_positive_weight |= weight > 0;
      values += scan_.observed[row];
      if (scan_.observed[row] == 0 || !(weight > 0)) {
        scan_.keys[row * scan_.key_words + columns / kWord] |= 1U << (columns % kWord);
        continue;
      }
      ++part.usable_rows;
      total += weight;
      weighted |= weight != 1;
      companions.add(scan_.key(row));
    }
    part.rows += rows;
    part.weight += total;
    part.gaps += int64_t{rows} * columns - values;
  }

  const Table& table_;
  const Kernels& kernels_;
  Scan& scan_;
  Buffer<double> cells_;
  std::array<double, kRun> weights_{};
};

}  // namespace

void read_rows(const Table& table, int64_t first, int rows, double* cells) {
  read_block(table, {first, rows, 0, table.columns(), table.columns(), 1}, cells);
}

Scan scan_table(const Table& table, const Kernels& kernels, Team& team) {
  const int columns = table.columns();
  Scan scan{.key_words = mask_words(columns + 1)};
  scan.keys.resize(table.rows() * scan.key_words);
  scan.observed.resize(table.rows());
  scan.summary.columns.resize(columns);
  scan.summary.companions.resize(int64_t{columns} * mask_words(columns));

  const Chunks chunks = Chunks::of(table.rows(), columns);
  std::vector<Summary> parts(chunks.count);
  std::mutex lock;
  team.run(chunks.count, 20.0 * table.values.size(), [&](int64_t chunk, int) {
    Companions companions(columns);
    Scanner scanner(table, kernels, scan);
    scanner.add(chunks.first(chunk), chunks.last(chunk), companions);
    parts[chunk] = std::move(scanner.part);
    const std::scoped_lock held(lock);
    companions.merge_into(scan.summary.companions);
    scan.weighted |= scanner.weighted;
  });
  for (const Summary& part : parts) scan.summary.append(part);
  return scan;
}

}  // namespace gpuem::cpu
