// The two ways to run a pass with diagonal covariances. Each owns its working arrays.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "algebra.hpp"
#include "diagonal_panels.hpp"
#include "rows.hpp"

namespace gpuem::cuda {

/// The job's rows cut into batches, with what both forms do to a batch's scores.
class DiagonalBatches {
 public:
  /// A batch has at most `most_slots`, a multiple of kSlotGroup. Empty rows are left out, unless
  /// they have outputs to fill or an assignment to check.
  DiagonalBatches(const DeviceRows& rows, const Job& job, int64_t most_slots);

  /// Makes room for the scores of a batch: components x slots or, with a `pitch`, slots x pitch.
  void reserve_scores(DeviceMemory& memory, int pitch);

  /// Makes room for what goes with them: the softmax's priors and constants, and the baselines.
  void reserve_terms(DeviceMemory& memory);

  [[nodiscard]] int count() const { return static_cast<int>(passes_.size()); }
  [[nodiscard]] int largest() const { return largest_; }
  [[nodiscard]] kernels::DiagonalPass pass(int batch,
                                           const kernels::DiagonalMixtures& mixtures) const;

  /// Turns scores into responsibilities, fills the outputs and adds to the log-likelihoods.
  void expect(const kernels::DiagonalPass& pass, const Statistics& totals,
              cudaStream_t stream) const;

  kernels::Softmax softmax;

 private:
  const Job& job_;
  std::vector<kernels::DiagonalPass> passes_;
  int largest_ = 0;
  int pitch_ = 0;
  kernels::Reals scores_;
  float* baselines_ = nullptr;
  double* partials_ = nullptr;
};

/// Works on differences from each mean, which is accurate for any rows and mixtures.
class DirectForm {
 public:
  DirectForm(const DeviceRows& rows, const Job& job, const Queue& queue);

  /// Whether a block holds a whole model, so that one kernel does everything.
  [[nodiscard]] bool fused() const { return fused_ && batches_.count() > 0; }

  /// Leaves the statistics in `result`, with the help of `totals`. The mixtures may be on the host
  /// if they are small enough to ride.
  void run_fused(const kernels::DiagonalMixtures& mixtures, bool on_host, const Statistics& totals,
                 double* result, const Queue& queue) const;

  /// Adds to `totals`.
  void run(const kernels::DiagonalMixtures& mixtures, const Statistics& totals,
           const Queue& queue) const;

 private:
  [[nodiscard]] int64_t batch_slots(const Device& device) const;
  [[nodiscard]] int divisions(int slots) const;

  const Job& job_;
  bool single_;
  std::optional<kernels::Strip> fused_;
  kernels::Strip summing_;
  kernels::Strip scoring_;
  int most_divisions_;
  DiagonalBatches batches_;
  kernels::Reals terms_;
  double* partials_ = nullptr;
  DeviceMemory memory_;
};

/// What the product form leaves after the statistics, in their buffer. All are 0 if those are good.
struct Doubts {
  static int64_t size(const Shape& shape) { return 1 + shape.all_components(); }

  /// Whether the pass needs the direct form.
  [[nodiscard]] double& refusal() const { return data[0]; }

  /// For each component, a larger magnitude that its moments have shown.
  [[nodiscard]] double* magnitudes() const { return data + 1; }

  double* data;
};

/// A pass of ProductForm without cuBLAS, where the kernels of diagonal_panels.hpp serve.
class PanelProducts {
 public:
  /// Has no blocks if they do not.
  static kernels::Panels plan(const Job& job, const kernels::Features& features,
                              const Device& device);

  /// Of its largest array.
  static int64_t slot_bytes(const kernels::Panels& panels);

  PanelProducts(const Job& job, const kernels::Features& features, const kernels::Panels& panels,
                int64_t slots, const Queue& queue);

  /// Begins a pass. Returns the features with the pitch that its sums will have.
  kernels::Features begin(const kernels::DiagonalMixtures& mixtures,
                          const kernels::Partition& partition, const Doubts& doubts,
                          const Queue& queue);

  /// Adds a batch to the log-likelihood, and to the `sums` unless they are null. Fills the job's
  /// outputs.
  void add(const kernels::DiagonalPass& pass, const void* coefficients,
           const kernels::Softmax& softmax, int group, double* loglik, double* sums,
           const Queue& queue) const;

  /// Fills the moments of the screened components. `weight` is that of all rows.
  void end(const kernels::Mixtures& mixtures, double scale, double weight, const Statistics& totals,
           const Queue& queue) const;

 private:
  [[nodiscard]] bool screens() const { return screen_.bounds.components > 0; }
  [[nodiscard]] kernels::Features summed(int components) const;
  [[nodiscard]] int divisions(int components, const Device& device) const;
  [[nodiscard]] int marked_divisions() const;
  void score(const kernels::DiagonalPass& pass, const void* coefficients,
             const kernels::Softmax& softmax, const Queue& queue) const;

  const Job& job_;
  kernels::Features features_;
  kernels::Partition partition_{};
  kernels::Panels panels_;
  kernels::Screen screen_{};
  int64_t slots_;            // of the largest batch
  int marked_sets_;          // of moments, that `marked_` holds
  float* shares_ = nullptr;  // of the panels, and then of the screen
  double* partials_ = nullptr;
  double* marked_ = nullptr;
  DeviceMemory memory_;
};

/// Multiplies the features of standardised rows by coefficients for the scores, and by the
/// responsibilities for the moments. Both products cancel when components are narrow, or far from
/// the columns' means.
class ProductForm {
 public:
  /// Whether the job is large enough to gain, and its rows can be standardised.
  static bool suits(const DeviceRows& rows, const Job& job, const Device& device);

  /// Whether it would also take the job in panels, and so screen the components that cancel.
  static bool screens(const DeviceRows& rows, const Job& job, const Device& device);

  ProductForm(const DeviceRows& rows, const Job& job, const Queue& queue);

  /// How much this component cancels in its worst column: at least 1, and infinite if too much.
  [[nodiscard]] double magnitude(const Mixture& mixture, int k) const;

  /// Finds the magnitudes for a pass.
  void assess(std::span<const Mixture* const> mixtures, Team& team);

  /// Takes the doubts of a try at that pass, on the host. Returns whether it needs another.
  bool reassess(const Doubts& doubts);

  /// Whether it can make the next try.
  [[nodiscard]] bool covers() const;

  /// Fills `totals` and `doubts`, which start as zeros, with the care that the magnitudes need.
  void run(const kernels::DiagonalMixtures& mixtures, const Statistics& totals,
           const Doubts& doubts, const Queue& queue);

 private:
  [[nodiscard]] bool multiplies(int c) const;
  kernels::Partition partition(const Queue& queue);
  [[nodiscard]] int64_t batch_slots(const Device& device) const;
  [[nodiscard]] int64_t product_lines() const;
  void multiply(const kernels::DiagonalPass& pass, int group, const Statistics& totals,
                cudaStream_t stream) const;
  void add_products(const kernels::Batch& batch, int begin, int end, int group,
                    cudaStream_t stream) const;

  const Job& job_;
  std::vector<kernels::Standard> standards_;
  kernels::Features features_;
  kernels::Panels panels_;
  int longest_group_;  // of rows that one product sums
  double least_mass_ = 0;
  double weight_;  // of all rows
  std::vector<double> magnitudes_;
  bool refused_ = false;
  std::vector<int> order_;
  int* order_on_device_ = nullptr;
  DiagonalBatches batches_;
  std::optional<PanelProducts> in_panels_;
  std::unique_ptr<Algebra> algebra_;  // otherwise
  void* coefficients_ = nullptr;
  void* lines_ = nullptr;
  kernels::Reals products_;
  double* sums_ = nullptr;
  DeviceMemory memory_;
};

}  // namespace gpuem::cuda
