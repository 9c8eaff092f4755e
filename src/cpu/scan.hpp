// The first reading of a table: its summary, and each row's pattern.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "cpu/kernels.hpp"
#include "memory.hpp"
#include "table.hpp"
#include "team.hpp"

namespace gpuem::cpu {

/// A row's mask, followed by one more bit that is set if the row is idle.
using Key = std::span<const std::uint32_t>;

inline bool has_bit(Key key, int bit) { return ((key[bit / 32] >> (bit % 32)) & 1U) != 0; }

struct Scan {
  Summary summary;
  bool weighted = false;  // whether a usable row has a weight other than 1
  int key_words = 0;
  Buffer<std::uint32_t> keys;
  Buffer<std::uint16_t> observed;  // how many values each row has

  [[nodiscard]] Key key(int64_t row) const { return Key(keys).subspan(row * key_words, key_words); }
};

Scan scan_table(const Table& table, const Kernels& kernels, Team& team);

inline constexpr int kMostRowsPerReading = 256;

/// How many rows to read at a time, so that they stay in cache.
inline int rows_per_reading(int columns) {
  return std::clamp(4096 / columns, 16, kMostRowsPerReading);
}

/// Copies rows into the row-major `cells`, with NaN for gaps.
void read_rows(const Table& table, int64_t first, int rows, double* cells);

/// Cuts `rows` into `count` nearly equal runs.
struct Chunks {
  int64_t rows;
  int64_t count;

  /// At most `most` runs, each long enough to be worth a task.
  static Chunks of(int64_t rows, int columns, int64_t most = 256) {
    return {rows, std::max<int64_t>(1, std::min({rows * columns / 8192, rows / 16, most}))};
  }
  [[nodiscard]] int64_t first(int64_t chunk) const { return rows * chunk / count; }
  [[nodiscard]] int64_t last(int64_t chunk) const { return first(chunk + 1); }
};

}  // namespace gpuem::cpu
