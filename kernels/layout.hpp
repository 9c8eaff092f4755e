// How prepared rows and a pass's working arrays lie in device memory.
//
// Rows are sorted into slots, and slots into segments. A segment starts at a multiple of
// kSlotGroup, and is padded to one.
#pragma once

#include <cstdint>

#include "portable.hpp"
#include "resampling.hpp"
#include "row_results.hpp"
#include "statistics.hpp"

namespace gpuem::kernels {

/// Up to this many columns, one warp can factor a pattern and hold a component's sums.
inline constexpr int kNarrowColumns = 32;

/// Up to this many, so can one thread, and tensor cores would mostly multiply padding.
inline constexpr int kFewColumns = 4;

inline constexpr int kTileRows = 16;
inline constexpr int kSlotGroup = 32;
inline constexpr std::uint32_t kPaddingSlot = 0xffffffffU;

enum class Kind : std::uint8_t {
  kShared,        // one pattern: tiles of its observed columns, and a list of all, observed first
  kMissingSide,   // few gaps a row: tiles of all columns, and each row's list of missing ones
  kObservedSide,  // few values a row: each row's values, and its list of their columns
  kEmpty,         // wholly missing rows
};

/// Consecutive slots of one kind.
struct Segment {
  int64_t values;      // where its values start
  int64_t lists;       // where its column lists start
  int64_t fills;       // where its fills start within a batch
  int slot;            // its first
  int rows;            // without the padding
  int width;           // values stored for each row
  int capacity;        // the length of a row's own list, or 0
  int pattern;         // which of a batch's factored patterns it uses
  std::uint32_t mask;  // the stored columns, if the table is narrow
  Kind kind;

  [[nodiscard]] GPUEM_HOST_DEVICE int slots() const { return round_up(rows, kSlotGroup); }

  /// `first` is a multiple of kTileRows.
  [[nodiscard]] GPUEM_HOST_DEVICE Segment slice(int first, int count) const {
    Segment part = *this;
    part.values += int64_t{first} * width;
    part.lists += int64_t{first} * capacity;
    part.fills += int64_t{first} * capacity;
    part.slot += first;
    part.rows = count;
    return part;
  }
};

/// The last of `count` segments that starts at or before the slot.
GPUEM_HOST_DEVICE const Segment& segment_of(const Segment* segments, int count, int slot) {
  while (count > 1) {
    const int half = count / 2;
    if (segments[half].slot <= slot) segments += half;
    count -= half;
  }
  return *segments;
}

/// A tile holds kTileRows rows, column after column. Each column's rows are shuffled so that both
/// ways of reading a tile into matrix fragments (tiles.cuh) meet no bank conflict.
GPUEM_HOST_DEVICE int tile_offset(int row, int column) {
  return column * kTileRows + (row ^ (4 * (column % 4)));
}

GPUEM_HOST_DEVICE int64_t tiled(const Segment& segment, int row, int column) {
  return segment.values + int64_t{row - row % kTileRows} * segment.width +
         tile_offset(row % kTileRows, column);
}

/// Shared patterns come first in a chunk. So tiles of their missing columns can lie in the order of
/// those of their observed ones, and this segment's start here.
GPUEM_HOST_DEVICE int64_t gaps_before(const Segment& segment, int columns) {
  return int64_t{segment.slot} * columns - segment.values;
}

/// Blocks up to this order are factored in registers.
inline constexpr int kLargestSmallBlock = 128;

/// The padded order of a block. Each one up to kLargestSmallBlock has a kernel.
constexpr int block_capacity(int order) {
  if (order <= 12) return round_up(order, 2);
  if (order <= 32) return round_up(order, 4);
  if (order <= 48) return round_up(order, 8);
  return round_up(order, order <= 96 ? 16 : 32);
}

/// A row of its own factors the block of its observed columns, unless that of its gaps is smaller.
/// Where much padding makes them equal, the first takes less memory.
constexpr bool on_observed_side(int observed, int columns) {
  const int gaps = columns - observed;
  return observed <= gaps || (gaps > 32 && block_capacity(observed) == block_capacity(gaps));
}

/// An array in the rows' precision, for kernels that gain nothing from knowing which it is.
struct Reals {
  void* data;
  bool single;

  template <class T>
  [[nodiscard]] GPUEM_HOST_DEVICE T* as() const {
    return static_cast<T*>(data);
  }
  [[nodiscard]] GPUEM_HOST_DEVICE double load(int64_t at) const {
    return single ? as<float>()[at] : as<double>()[at];
  }
  GPUEM_HOST_DEVICE void store(int64_t at, double value) const {
    if (single) {
      as<float>()[at] = static_cast<float>(value);
    } else {
      as<double>()[at] = value;
    }
  }
};

/// One chunk of a prepared table. Slots and rows within a chunk fit in 32 bits.
struct Slots {
  int64_t first_row;
  Reals values;
  std::uint16_t* lists;
  std::uint16_t* sizes;  // a slot's entries in its own list; null if no row has one
  std::uint32_t* rows;   // a slot's row within the chunk, or kPaddingSlot
  double* weights;       // a slot's weight, or null
  int* slot_of_row;
  int row_count;
  void* gaps;  // while imputing, or null: what stands in the gaps of shared patterns
};

/// On the missing side, a row's distance is also z'Pz, with zeros in its gaps, less what solving
/// for them takes off. That spares a product, but cancels unless the component is well conditioned.
struct Shortcuts {
  [[nodiscard]] GPUEM_HOST_DEVICE bool taken(int c) const {
    return constants != nullptr && !std::isnan(constants[c]);
  }

  double* constants;  // a component's log-density at its mean, or NaN; null if none takes it
};

/// The slots that a pass works on at one time, with its working arrays for them.
struct Batch : Slots {
  const Segment* pieces;  // its segments, cut to suit the kernels
  int piece_count;
  int first_slot;
  int slot_count;
  int64_t fill_count;
  Reals scores;  // components x slots: log-densities, and then responsibilities
  Reals fills;   // components x fill_count: a value for each entry of the rows' own lists
  Shortcuts shortcuts;
  KnownLabels known;
  Resampling resampling;  // its replicates reach the GPU with the mixtures

  [[nodiscard]] GPUEM_HOST_DEVICE int64_t score_at(int component, int slot) const {
    return int64_t{component} * slot_count + (slot - first_slot);
  }
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t fill_at(int component, const Segment& piece,
                                                  int row) const {
    return component * fill_count + piece.fills + int64_t{row} * piece.capacity;
  }
};

/// A pass's mixtures in one buffer, with components numbered through the models.
struct Mixtures {
  Shape shape;
  const double* data;

  [[nodiscard]] GPUEM_HOST_DEVICE int64_t stride() const {
    return 3 + shape.columns + shape.covariance_size();
  }
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t size() const { return stride() * shape.all_components(); }
  [[nodiscard]] GPUEM_HOST_DEVICE double weight(int c) const { return data[c * stride()]; }
  [[nodiscard]] GPUEM_HOST_DEVICE double log_weight(int c) const { return data[c * stride() + 1]; }
  [[nodiscard]] GPUEM_HOST_DEVICE std::uint32_t replicate(int c) const {
    return static_cast<std::uint32_t>(data[c * stride() + 2]);
  }
  [[nodiscard]] GPUEM_HOST_DEVICE const double* mean(int c) const {
    return data + c * stride() + 3;
  }
  [[nodiscard]] GPUEM_HOST_DEVICE const double* covariance(int c) const {
    return mean(c) + shape.columns;
  }
};

/// Column-major square matrices of doubles, `stride` apart.
struct Matrices {
  double* data;
  int order;
  int64_t stride;

  [[nodiscard]] GPUEM_HOST_DEVICE double& operator()(int64_t matrix, int i, int j) const {
    return data[matrix * stride + int64_t{j} * order + i];
  }
};

/// A batch of Cholesky factorisations, in the form that cuSOLVER and cuBLAS take.
struct Factors {
  Matrices factors;    // the matrices, and then their lower factors L
  Matrices whiteners;  // the inverses of L
  double** pointers;   // to each factor, and then to each whitener
  int* failures;       // nonzero where a matrix is not positive definite
  int count;
};

/// Matrices and means laid out as the operands of project.cu, one for each pattern and component.
struct Projections {
  void* fragments;    // blocks x blocks fragments of 512 bytes
  void* centres;      // 8 * blocks means of 8 bytes
  double* constants;  // the log-density at the mean
  int blocks;         // the columns, in eights
};

}  // namespace gpuem::kernels
