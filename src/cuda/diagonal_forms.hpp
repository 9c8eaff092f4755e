// The two ways to run a pass with diagonal covariances. Each owns its working arrays.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "diagonal.hpp"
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
  static bool fuses(const DeviceRows& rows, const Job& job, const Device& device);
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

/// One way to take the product form's two products, and the softmax between them.
class Products {
 public:
  struct Attempt {
    kernels::DiagonalMixtures mixtures;
    kernels::Partition partition;
    void* coefficients;
    int group;     // of rows that one product of halves sums
    double* sums;  // of the features, which start as zeros; or null
    Statistics totals;
    Doubts doubts;
  };

  virtual ~Products() = default;

  /// Fills the job's outputs, the sums, and in the totals the log-likelihoods and the moments of
  /// screened components. Returns the pitch of the sums.
  virtual int run(const Attempt& attempt, const Queue& queue) = 0;

  int longest_group;
  DiagonalBatches batches;

 protected:
  /// `slot_bytes` are those of its largest array.
  Products(const DeviceRows& rows, const Job& job, int longest_group, int64_t slot_bytes,
           const Device& device);
};

/// On f64 tensor cores, for rows in either precision.
std::unique_ptr<Products> make_double_products(const DeviceRows& rows, const Job& job,
                                               const kernels::Features& features,
                                               const Queue& queue);

/// In fp16 halves, by cuBLAS.
std::unique_ptr<Products> make_library_products(const DeviceRows& rows, const Job& job,
                                                const kernels::Features& features,
                                                const Queue& queue);

/// In fp16 halves, by the kernels of diagonal_panels.hpp, where those serve.
bool panels_serve(const Job& job, const kernels::Features& features, const Device& device);
std::unique_ptr<Products> make_panel_products(const DeviceRows& rows, const Job& job,
                                              const kernels::Features& features,
                                              const Queue& queue);

/// Multiplies the features of standardised rows by coefficients for the scores, and by the
/// responsibilities for the moments. Both products cancel when components are narrow, or far from
/// the columns' means.
class ProductForm {
 public:
  enum class Method : std::uint8_t { kNone, kDoubles, kLibrary, kPanels };

  /// None unless the job is large enough to gain, and its rows can be standardised.
  static Method method(const DeviceRows& rows, const Job& job, const Device& device);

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
  /// A component's magnitude in a column is (1 + m^2) / v, for its standardised mean m and variance
  /// v. It is 1 where nothing cancels, and rounding errors grow in proportion.
  struct Limits {
    double column;  // of one magnitude
    double excess;  // of the sum of magnitude - 1 over the columns
  };

  [[nodiscard]] bool multiplies(int c) const { return magnitudes_[c] < limits_.column; }
  [[nodiscard]] double trusted_magnitude(int group) const;
  kernels::Partition partition(const Queue& queue);

  const Job& job_;
  Method method_;
  Limits limits_;
  std::vector<kernels::Standard> standards_;
  kernels::Features features_;
  double least_mass_ = 0;
  double weight_;  // of all rows
  std::vector<double> magnitudes_;
  bool refused_ = false;
  std::vector<int> order_;
  int* order_on_device_ = nullptr;
  void* coefficients_ = nullptr;
  double* sums_ = nullptr;
  DeviceMemory memory_;
  std::unique_ptr<Products> products_;
};

}  // namespace gpuem::cuda
