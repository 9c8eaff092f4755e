// Launchers that prepare a table and read it back. None allocates or synchronises.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "cell_update.hpp"
#include "layout.hpp"
#include "sampler.hpp"
#include "seeding.hpp"
#include "selection.hpp"
#include "table.hpp"

namespace gpuem::kernels {

/// Counted over the whole table. Starts as a default Tally.
struct Tally {
  unsigned long long usable_rows = 0;
  unsigned long long weighted_rows = 0;
  unsigned long long gaps = 0;
  unsigned long long first_infinite_cell = kNowhere;
  unsigned long long first_invalid_weight = kNowhere;
  double weight = 0;
};

/// The length of the `partials` that `summarise_columns` needs.
int64_t column_partials(const Table& table);

void summarise_columns(const Table& table, ColumnSummary* partials, ColumnSummary* columns,
                       Tally* tally, cudaStream_t stream);

/// The rows of one chunk on their way to being grouped. Each array has an entry a row.
struct Grouping {
  int64_t first_row;
  int rows;
  int columns;
  std::uint32_t* masks;  // mask_words(columns) a row
  std::uint32_t* keys;
  std::uint32_t* order;
  std::uint32_t* sorted_keys;
  std::uint32_t* sorted_order;
  std::uint32_t* run_starts;
  void* scratch;
  std::size_t scratch_bytes;
};

inline constexpr int kMaskBlocks = 1024;

/// Fills `masks`, `keys` and `order`, and adds to the tally and to Summary's `companions`.
/// `partials` has room for kMaskBlocks.
void find_masks(const Table& table, const Grouping& grouping, double* partials, Tally* tally,
                std::uint32_t* companions, cudaStream_t stream);

/// What `find_patterns` learns. `counts` starts at zero.
struct Census {
  static constexpr int kRuns = 0;    // the patterns
  static constexpr int kShared = 1;  // the patterns that get a segment
  static constexpr int kOwn = 2;     // from here, the other rows by their number of observed values

  std::uint32_t* counts;  // kOwn + columns
  std::uint32_t* shared;  // in no order: each one's place in `sorted_order`, rows and mask
};

/// The most patterns of these rows that can get a segment.
int most_shared_patterns(int rows);

cudaError_t grouping_scratch_bytes(int rows, std::size_t& bytes);

/// Sorts the rows by pattern into `sorted_order`, and counts them.
cudaError_t find_patterns(const Grouping& grouping, const Census& census, cudaStream_t stream);

/// After `find_patterns`, fills `order` with the rows of shared patterns, still in their order,
/// and then the others by their number of observed values.
cudaError_t separate_own_rows(const Grouping& grouping, const Census& census, cudaStream_t stream);

/// A chunk's segments, in the order of their slots.
struct Segments {
  const Segment* segments;
  int count;
  int slots;
};

/// Fills the slots, but for the lists of shared patterns. Segment i takes its rows from
/// `order + positions[i]`.
void pack_rows(const Table& table, const Segments& segments, const int* positions,
               const std::uint32_t* order, const Slots& slots, cudaStream_t stream);

/// See Rows::unpack.
void unpack_rows(const Segments& segments, const Slots& slots, const Selection& selection,
                 const Array& values, const Array& weights, cudaStream_t stream);

void copy_array(const Array& to, const Array& from, cudaStream_t stream);

void update_cells(const CellUpdate& update, cudaStream_t stream);

void draw_rows(const Sampler& sampler, cudaStream_t stream);

/// `rows` is N x D with NaN for gaps.
void outer_products(const Array& rows, const double* mean, const Array& responsibilities,
                    int component, const Array& outer, cudaStream_t stream);

/// The rows that k-means++ chooses among, and its working arrays.
struct Race {
  const double* values;  // column-major
  const double* weights;
  int64_t rows;                 // below 2^32
  double* nearest;              // starts x rows
  unsigned long long* winners;  // starts x K, with all bits set
};

/// Fills the starts x K x D `centres`.
void draw_centres(const Race& race, const Seeding& seeding, double* centres, cudaStream_t stream);

}  // namespace gpuem::kernels
