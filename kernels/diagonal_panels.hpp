// Launchers for the product form in f32 on an H100, for one model without known labels.
// They take the softmax within the two products, and make the features as they go. None allocates
// or synchronises.
//
// Components that would cancel are screened instead. One rough product bounds their densities from
// above, and the direct form takes only the few rows at which a bound is high enough to matter.
#pragma once

#include "diagonal.hpp"

namespace gpuem::kernels {

/// Components come in panels of 64 or 128, and columns in steps of 16. Logarithms have base 2.
struct Panels {
  static constexpr int kBlock = 64;
  static constexpr int kStep = 16;

  [[nodiscard]] GPUEM_HOST_DEVICE int width() const { return blocks * kBlock; }
  [[nodiscard]] GPUEM_HOST_DEVICE int count() const { return ceil_div(components, width()); }

  int blocks;  // in a panel, or 0 if the coefficients of one do not fit in shared memory
  int components;
  int columns;    // padded to whole steps
  float* values;  // tiles of standardised rows, with NaN at the gaps and 0 in the padding
  float* shares;  // by panel, tile, component and row: terms over their panel's top one; or null

  // Panels x slots. One more line stands for all screened components, if there are any.
  float* tops;     // that term's logarithm
  float* factors;  // the sum of the shares, and then what makes them responsibilities
  int* labels;     // that term's place in the Partition; or null
};

/// A screened component's density counts as 0 where it is below 2^-kNegligible of the mixture's.
inline constexpr int kNegligible = 32;

/// The screened components of a pass. Their places count from 0.
struct Screen {
  /// In the line of `bounds.shares` for the panel and slot.
  [[nodiscard]] GPUEM_HOST_DEVICE float& score(int place, int at, int slots) const {
    const int width = bounds.width();
    return bounds.shares[(int64_t{place / width} * slots + at) * width + place % width];
  }

  /// Its shares are by panel and slot. A line first has the distance of each bound from the top
  /// one, in fp16 and in the order of `bounded_place`, and then the logarithms of the marked terms.
  Panels bounds;
  const int* order;      // the component at each place
  float* terms;          // places x columns x kTermReals
  float* priors;         // the logarithm of each weight
  std::uint32_t* marks;  // places x slots: a bit for each term that matters
  float* rows;           // slots x padded columns; or null
  int* probed;           // counts the terms of some rows, from 0
  double* refusal;       // set to 1 if the pass needs the direct form after all
};

/// The place within a panel whose bound stands at this index of a line.
GPUEM_HOST_DEVICE int bounded_place(int index) {
  return (index / 32 * 8 + index % 8) * 4 + index / 8 % 4;
}

/// For all components, with null pointers.
Panels plan_panels(const Shape& shape, const Features& features, int shared_limit);

/// Fills the values, and adds to the batch's baselines.
void standardise_rows(const DiagonalPass& pass, const Features& features, const Panels& panels,
                      cudaStream_t stream);

/// Fills the tops, shares, factors and labels from the coefficients and priors that begin at place
/// `first`. With `bounds`, fills only the tops and shares, as a Screen takes them.
cudaError_t score_panels(const DiagonalPass& pass, const Features& features, const Panels& panels,
                         const void* coefficients, const Softmax& softmax, int first, bool bounds,
                         int multiprocessors, int shared_limit, cudaStream_t stream);

/// Fills the screen's terms and priors.
void find_screen_terms(const DiagonalMixtures& mixtures, const Screen& screen, cudaStream_t stream);

/// Finds the screened terms that matter, sets their marks, which start as zeros, and fills the last
/// line of the panels. Refuses if a row has more than `most_terms` on average. Rows without
/// weight have none.
void refine_bounds(const DiagonalPass& pass, const Panels& panels, const Screen& screen,
                   int most_terms, cudaStream_t stream);

/// Completes the factors, and fills the outputs' labels and log-likelihoods. Returns the number of
/// `partials` of the log-likelihood, which is at most kSoftmaxBlocks.
int total_panels(const DiagonalPass& pass, const Panels& panels, const Partition& partition,
                 double scale, const RowOutputs& outputs, double* partials, cudaStream_t stream);

/// For rows without weights, and a softmax of scale 1.
void write_responsibilities(const DiagonalPass& pass, const Panels& panels, const Screen& screen,
                            const Partition& partition, const Array& out, cudaStream_t stream);

/// The divisions of the rows with which `sum_panels` fills the GPU.
int panel_divisions(const Features& features, const Panels& panels, int columns,
                    int multiprocessors);

/// Fills (count + 1) x pitch `partials` for each division, as `centre_sums` takes them. Tensor
/// cores sum `group` rows at a time, with three products for each.
cudaError_t sum_panels(const DiagonalPass& pass, const Features& features, const Panels& panels,
                       int divisions, int group, double* partials, cudaStream_t stream);

/// Adds the marked rows to `partials`: divisions x places sets of moments.
void sum_marked(const DiagonalPass& pass, const Panels& panels, const Screen& screen, int divisions,
                double* partials, cudaStream_t stream);

/// Turns those, which are too large by `scale`, into moments. Refuses if a mass is so far below its
/// share of the rows' `weight` that the terms which were left out could matter to it.
void total_marked(const Mixtures& mixtures, const Screen& screen, const double* partials,
                  int divisions, double scale, double weight, const Statistics& totals,
                  cudaStream_t stream);

}  // namespace gpuem::kernels
