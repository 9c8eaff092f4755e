// Launchers for passes with diagonal covariances. None allocates or synchronises.
//
// The direct form works on each row's differences from each mean, and takes any input. The product
// form turns a pass into matrix products, which are faster with many components but can cancel.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "layout.hpp"
#include "row_results.hpp"

namespace gpuem::kernels {

/// A pass's mixtures, followed in their buffer by a baseline for each column.
///
/// A score is a log-density plus half the baselines of the row's observed columns. In f32 that
/// keeps it small, whatever the columns' number and units. The baselines are multiples of 1/8, so
/// their sums are exact. In f64 they are 0.
struct DiagonalMixtures : Mixtures {
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t whole_size() const { return size() + shape.columns; }
  [[nodiscard]] GPUEM_HOST_DEVICE double baseline(int column) const {
    return data[size() + column];
  }
};

/// What the stages of a pass have in common.
struct DiagonalPass {
  Batch batch;  // its pieces are all the segments of its chunk
  DiagonalMixtures mixtures;
  bool gaps;  // whether any row of the batch may have one
  int first_empty_slot;
  float* baselines;  // in f32, their sum for each slot of the batch
  int pitch;         // if not 0, the scores are slots x pitch rather than components x slots

  [[nodiscard]] GPUEM_HOST_DEVICE int64_t score_at(int component, int slot) const {
    return pitch == 0 ? batch.score_at(component, slot)
                      : int64_t{slot - batch.first_slot} * pitch + component;
  }
};

// ---- The direct form ----------------------------------------------------------------------------

/// A thread works on this many components at once, and on 16 bytes of rows or of columns.
inline constexpr int kThreadComponents = 4;
inline constexpr int kVectorBytes = 16;
inline constexpr int kStripThreads = 256;

/// The rows, columns and components that a block holds in shared memory at one time.
struct Strip {
  int rows;        // a power of two, from kSlotGroup to one vector for each thread
  int columns;     // when summing moments, in whole vectors
  int components;  // a multiple of kThreadComponents
  int slices;      // when summing moments, the threads that share a sum: a power of two
  int stride;      // of the lines of rows, which is padded against bank conflicts

  /// The Statistics buffers that a block fills, one for each warp that shares a sum.
  [[nodiscard]] GPUEM_HOST_DEVICE int spans() const { return ceil_div(slices, 32); }
};

/// The kernels that work in strips.
enum class Stage : std::uint8_t { kScores, kMoments, kFused };

/// What the score of a component needs for one column: four numbers in the rows' precision.
inline constexpr int kTermReals = 4;

std::size_t strip_bytes(const Strip& strip, Stage stage, bool single);

/// Lets the kernel of kMoments or kFused use this much shared memory on this device.
cudaError_t configure_moments(Stage stage, bool single, bool gaps, int shared_limit);

/// Mixtures up to this whole size can ride in the launch itself, which saves a copy.
inline constexpr int kRidingMixtures = 256;

/// A whole pass over the batch, in `divisions` blocks for each model, whose columns and components
/// must fit the strip. Fills divisions x spans Statistics buffers, or without `moments` only their
/// log-likelihoods. `on_host` says that the mixtures are on the host, and small enough to ride.
void fused_diagonal(const DiagonalPass& pass, const Strip& strip, int divisions, bool moments,
                    bool on_host, double* partials, cudaStream_t stream);

/// Fills the terms: columns x all components, the latter padded to whole strips.
void find_terms(const DiagonalMixtures& mixtures, const Strip& strip, const Reals& terms,
                cudaStream_t stream);

/// Fills the batch's scores and baselines.
void score_diagonal(const DiagonalPass& pass, const Strip& strip, const Reals& terms,
                    cudaStream_t stream);

/// Fills the moments of divisions x spans Statistics buffers, from weighted responsibilities in the
/// batch's scores.
void sum_diagonal(const DiagonalPass& pass, const Strip& strip, int divisions, double* partials,
                  cudaStream_t stream);

/// Writes the conditional means and variances of the batch's gaps, from its responsibilities.
void impute_diagonal(const DiagonalPass& pass, const RowOutputs& outputs, cudaStream_t stream);

// ---- Responsibilities ---------------------------------------------------------------------------

/// In the product form, what the low half of a responsibility is multiplied by, to extend its
/// range.
inline constexpr double kLowScale = 2048;

struct Softmax {
  /// For each component, in the rows' precision: what its scores lack, with and without the log of
  /// its weight.
  Reals priors;
  Reals constants;
  bool weigh;    // whether to leave the responsibilities times the row weights, for the moments
  double scale;  // and times this
  void* halves;  // if given, they go here as slots x 2 x pitch high and low fp16 parts
};

inline constexpr int kSoftmaxBlocks = 4096;

/// Sets the priors and constants of the direct form, whose scores lack nothing.
void find_priors(const Mixtures& mixtures, const Softmax& softmax, cudaStream_t stream);

/// Turns scores into responsibilities and fills the outputs. Returns the number of `partials` of
/// each model's log-likelihood, which is at most ceil(kSoftmaxBlocks / models).
int softmax_diagonal(const DiagonalPass& pass, const Softmax& softmax, const RowOutputs& outputs,
                     double* partials, cudaStream_t stream);

// ---- The product form ---------------------------------------------------------------------------

/// Standardises a column as y = (x - centre) * scale. Both are exact in the rows' precision.
struct Standard {
  double centre;
  double scale;
};

/// The features of a cell are y, y^2 - 1 and, in a table with gaps, 1. Those of a gap are 0.
///
/// Their sums are (count + 1) x pitch, with the masses last. The products are in f64, or in fp16
/// `halves`. For cuBLAS those are lines of slots: the features' high parts, their low parts, the
/// high parts again, and ones. Against lines of coefficients in low, high and high parts, that
/// gives the three products that matter.
struct Features {
  /// In f64, the coefficients are right operands of mma.cuh, for blocks of 8 columns and 8 places.
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t fragment_at(int column, int kinds, int kind,
                                                      int place) const {
    const int within = place % 8 * 8 + column % 4 * 2 + column % 8 / 4;
    return 8 * (int64_t{column / 8 * kinds + kind} * pitch + place / 8 * 8) + within;
  }

  /// Each place's constant follows them.
  [[nodiscard]] GPUEM_HOST_DEVICE int64_t constants_at(int columns) const {
    return int64_t{round_up(columns, 8)} * (count / columns) * pitch;
  }

  const Standard* standards;
  int count;  // of one row
  bool halves;
  int pitch;  // of the coefficients and sums: all components, padded to a multiple of 8
};

/// In halves, the largest |y| whose features are finite, and what the coefficients of scores and of
/// bounds are multiplied by.
inline constexpr double kFarthest = 255;
inline constexpr double kCoefficientScale = 256;
inline constexpr double kBoundScale = 16;

/// The places of the components among coefficients, priors and sums: first those that are
/// multiplied, and then any that are screened (diagonal_panels.hpp).
struct Partition {
  [[nodiscard]] GPUEM_HOST_DEVICE int component(int place) const {
    return order == nullptr ? place : order[place];
  }

  int multiplied;
  const int* order;  // null if none is screened
};

/// Fills the coefficients, which start as zeros, and the softmax's priors and constants. Those of a
/// screened component give an upper bound on its log-density, even from their high parts alone.
void find_coefficients(const DiagonalMixtures& mixtures, const Features& features,
                       const Partition& partition, void* coefficients, const Softmax& softmax,
                       cudaStream_t stream);

/// Lets the two kernels in f64 use this much shared memory on this device. They need up to 108 KiB.
cudaError_t configure_doubles(bool single, bool gaps, int shared_limit);

/// In f64: fills the batch's scores, which are slots x pitch, and its baselines.
void score_in_doubles(const DiagonalPass& pass, const Features& features,
                      const double* coefficients, cudaStream_t stream);

/// The sets of partial sums with which `sum_in_doubles` fills the GPU.
int double_partials(int columns, const Features& features, int multiprocessors);

/// It needs room for this many at least.
inline constexpr int kLeastDoublePartials = 8;

/// Fills at most `room` sets of partial sums from the weighted responsibilities in the batch's
/// scores, and returns their number.
int sum_in_doubles(const DiagonalPass& pass, const Features& features, int room, double* partials,
                   cudaStream_t stream);

/// In halves: fills the lines x slots features of the batch, and adds to its baselines.
void find_features(const DiagonalPass& pass, const Features& features, void* lines,
                   cudaStream_t stream);

/// Adds up f32 products, which are groups x lines x pitch, into (count + 1) x pitch `sums`. A
/// group's lines are high responsibilities times low features, high ones and ones, and then low
/// responsibilities times the last two.
void add_split_products(const float* products, int groups, const Features& features, double* sums,
                        cudaStream_t stream);

/// What `sums` must show for their moments to be accurate.
struct Trust {
  double least_mass;      // of a component with a positive weight
  double most_magnitude;  // of E[1 + y^2] over the new variance of y
  double* doubts;  // otherwise the component's is raised to the magnitude found, or to infinity
};

/// Turns the sums of features, which are too large by `scale`, into moments.
void centre_sums(const Mixtures& mixtures, const Features& features, const Partition& partition,
                 const double* sums, double scale, const Trust& trust, const Statistics& totals,
                 cudaStream_t stream);

}  // namespace gpuem::kernels
