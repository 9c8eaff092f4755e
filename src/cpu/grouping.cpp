#include "cpu/grouping.hpp"

#include <atomic>
#include <bit>
#include <mutex>
#include <vector>

#include "cpu/costs.hpp"

namespace gpuem::cpu {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

/// A hash set of keys that threads fill together, with a number for each key that starts at 0.
class Patterns {
 public:
  Patterns(const Scan& scan, Team& team) : scan_(scan) {
    const int64_t keys = int64_t{1} << std::min(scan.summary.dimension() + 1, 40);
    const int64_t ample = scan.summary.rows + scan.summary.rows / 2 + 1;
    direct_ = keys <= ample && scan.key_words == 1;
    examples_.resize(direct_ ? keys : ample);
    numbers_.resize(examples_.size());
    const Chunks chunks = Chunks::of(std::ssize(examples_), 1);
    team.run(chunks.count, 10.0 * chunks.rows, [&](int64_t chunk, int) {
      for (int64_t slot = chunks.first(chunk), last = chunks.last(chunk); slot < last; ++slot) {
        examples_[slot] = kEmpty;
        numbers_[slot] = 0;
      }
    });
  }

  /// The slot of the row's key, which this adds if it is new.
  int64_t find(int64_t row) {
    const Key key = scan_.key(row);
    if (direct_) {
      const std::atomic_ref example(examples_[key[0]]);
      if (example.load(kRelaxed) == kEmpty) example.store(row, kRelaxed);
      return key[0];
    }
    return search(key, row);
  }

  [[nodiscard]] int64_t example(int64_t slot) const { return examples_[slot]; }
  std::atomic_ref<std::uint32_t> number(int64_t slot) { return std::atomic_ref(numbers_[slot]); }

 private:
  static constexpr int64_t kEmpty = -1;

  int64_t search(Key key, int64_t row) {
    for (int64_t slot = home(key);; slot = slot + 1 == std::ssize(examples_) ? 0 : slot + 1) {
      const std::atomic_ref example(examples_[slot]);
      int64_t other = example.load(kRelaxed);
      if (other == kEmpty && example.compare_exchange_strong(other, row, kRelaxed)) return slot;
      if (other == row || same(key, scan_.key(other))) return slot;
    }
  }

  static bool same(Key a, Key b) {
    std::uint32_t different = 0;
    for (std::size_t word = 0; word < a.size(); ++word) different |= a[word] ^ b[word];
    return different == 0;
  }

  [[nodiscard]] int64_t home(Key key) const {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    std::uint64_t hash = 0;
    for (const std::uint32_t word : key) hash = (std::rotl(hash, 29) ^ word) * kGoldenRatio;
    return static_cast<int64_t>((static_cast<__uint128_t>(hash) * examples_.size()) >> 64U);
  }

  const Scan& scan_;
  bool direct_;               // whether there is a slot for every key
  Buffer<int64_t> examples_;  // a row with the key
  Buffer<std::uint32_t> numbers_;
};

/// Marks a pattern's number as that of its group, where it was a count of rows.
constexpr std::uint32_t kShared = 1U << 31U;

/// The slots of the patterns that are worth sharing, by key, so that the idle ones come last.
std::vector<int64_t> find_shared(const Scan& scan, Patterns& patterns, Team& team) {
  const int columns = scan.summary.dimension();
  // Empty and complete rows have their groups already, so for them 0 is enough.
  std::vector<std::uint32_t> enough(columns + 1, 0);
  for (int observed = 1; observed < columns; ++observed) {
    enough[observed] = rows_to_share(observed, columns - observed);
  }
  std::vector<int64_t> shared;
  std::mutex lock;
  const Chunks chunks = Chunks::of(scan.summary.rows, 4);
  team.run(chunks.count, 60.0 * chunks.rows, [&](int64_t chunk, int) {
    for (int64_t row = chunks.first(chunk), last = chunks.last(chunk); row < last; ++row) {
      const int observed = scan.observed[row];
      const int64_t slot = patterns.find(row);
      // Counting stops at enough, so that threads only read the slots of common patterns.
      const auto count = patterns.number(slot);
      if (count.load(kRelaxed) >= enough[observed]) continue;
      if (count.fetch_add(1, kRelaxed) + 1 != enough[observed]) continue;
      const std::scoped_lock held(lock);
      shared.push_back(slot);
    }
  });
  std::ranges::sort(shared, [&](int64_t a, int64_t b) {
    const Key left = scan.key(patterns.example(a));
    const Key right = scan.key(patterns.example(b));
    std::size_t word = left.size() - 1;
    while (word > 0 && left[word] == right[word]) --word;
    return left[word] < right[word];
  });
  return shared;
}

/// Adds a group for each number of observed values from 0 to D. Complete rows share a pattern.
void add_buckets(bool idle, Groups& groups) {
  const int columns = groups.columns;
  for (int observed = 0; observed < columns; ++observed) {
    groups.list.push_back(
        {own_route(observed, columns - observed), idle, observed, columns - observed});
  }
  groups.list.push_back({Route::kShared, idle, columns, 0});
}

void add_pattern(Key key, int observed, Groups& groups) {
  const int columns = groups.columns;
  groups.list.push_back({.route = Route::kShared,
                         .idle = has_bit(key, columns),
                         .observed = observed,
                         .gaps = columns - observed,
                         .first_column = std::ssize(groups.column_lists)});
  for (const bool wanted : {true, false}) {
    for (int j = 0; j < columns; ++j) {
      if (has_bit(key, j) == wanted) groups.column_lists.push_back(static_cast<Column>(j));
    }
  }
}

}  // namespace

Grouping group_rows(const Scan& scan, Team& team) {
  const int columns = scan.summary.dimension();
  Patterns patterns(scan, team);
  Grouping grouping{.groups = {.columns = columns}};
  Groups& groups = grouping.groups;
  for (int j = 0; j < columns; ++j) groups.column_lists.push_back(static_cast<Column>(j));
  add_buckets(false, groups);
  for (const int64_t slot : find_shared(scan, patterns, team)) {
    patterns.number(slot) = kShared | static_cast<std::uint32_t>(groups.list.size());
    const int64_t row = patterns.example(slot);
    add_pattern(scan.key(row), scan.observed[row], groups);
  }
  const auto idle_buckets = static_cast<std::uint32_t>(groups.list.size());
  const bool any_shared = std::ssize(groups.list) > columns + 1;
  add_buckets(true, groups);

  const auto group_of = [&](int64_t row) -> std::uint32_t {
    const std::uint32_t bucket =
        (has_bit(scan.key(row), columns) ? idle_buckets : 0) + scan.observed[row];
    const std::uint32_t number =
        any_shared ? patterns.number(patterns.find(row)).load(kRelaxed) : 0;
    // A branch here could not be predicted.
    return bucket + (number / kShared) * (number - kShared - bucket);
  };
  grouping.group_of_row.resize(scan.summary.rows);
  const Chunks chunks = Chunks::of(scan.summary.rows, 4);
  team.run(chunks.count, 60.0 * chunks.rows, [&](int64_t chunk, int) {
    for (int64_t row = chunks.first(chunk), last = chunks.last(chunk); row < last; ++row) {
      grouping.group_of_row[row] = group_of(row);
    }
  });
  return grouping;
}

}  // namespace gpuem::cpu
