// The product form's two products in kernels of our own, on an H100, with screening.
#include "diagonal_panels.hpp"

#include <algorithm>

#include "diagonal_forms.hpp"
#include "pass.hpp"

namespace gpuem::cuda {
namespace {

using namespace kernels;

/// Of the largest array. Screening may need a panel more, and a second copy of the rows.
int64_t panel_slot_bytes(const Panels& panels) {
  return int64_t{sizeof(float)} *
         std::max((panels.count() + 1) * panels.width(), 2 * panels.columns);
}

class PanelProducts final : public Products {
 public:
  PanelProducts(const DeviceRows& rows, const Job& job, const Features& features,
                const Panels& panels, const Queue& queue)
      : Products(rows, job, 1024, panel_slot_bytes(panels), queue.device()),
        job_(job),
        weight_(rows.summary().weight),
        features_(features),
        panels_(panels) {
    const int64_t slots = batches.largest();
    const int64_t lines = slots * (panels.count() + 1);
    batches.reserve_terms(memory_);
    memory_.reserve(panels_.values, slots * panels.columns);
    memory_.reserve(shares_, lines * panels.width());
    memory_.reserve(panels_.tops, lines);
    memory_.reserve(panels_.factors, lines);
    memory_.reserve(panels_.labels, job.outputs.labels ? lines : 0);
    memory_.reserve(partials_, most_partials(queue.device()));
    reserve_screen(queue.device());
    memory_.allocate(queue);
    queue.set_bytes(panels_.values, 0, slots * panels.columns);
    if (job.moments || job.outputs.responsibilities) panels_.shares = shares_;
    screen_.bounds.values = panels_.values;
  }

  int run(const Attempt& attempt, const Queue& queue) override {
    panels_.components = attempt.partition.multiplied;
    screen_.bounds.components = job_.shape.components - panels_.components;
    if (screens()) begin_screening(attempt, queue);
    for (int batch = 0; batch < batches.count(); ++batch) {
      const DiagonalPass pass = batches.pass(batch, attempt.mixtures);
      score(pass, attempt, queue);
      expect(pass, attempt, queue.stream());
      if (job_.moments) accumulate(pass, attempt, queue);
    }
    if (screens() && job_.moments) {
      total_marked(attempt.mixtures, screen_, marked_, marked_divisions(), batches.softmax.scale,
                   weight_, attempt.totals, queue.stream());
    }
    return summed(panels_.components).pitch;
  }

 private:
  [[nodiscard]] bool screens() const { return screen_.bounds.components > 0; }

  /// With the pitch of the sums of so many components.
  [[nodiscard]] Features summed(int components) const {
    Features features = features_;
    features.pitch = round_up(components, 8);
    return features;
  }

  [[nodiscard]] int divisions(int components, const Device& device) const {
    return panel_divisions(features_, {panels_.blocks, components}, job_.shape.columns,
                           device.multiprocessors);
  }

  [[nodiscard]] int marked_divisions() const {
    constexpr int kMost = 64;
    return std::min(kMost, marked_sets_ / screen_.bounds.components);
  }

  /// However many components are screened.
  [[nodiscard]] int64_t most_partials(const Device& device) const {
    int64_t most = kSoftmaxBlocks;
    for (int count = 1; job_.moments && count <= panels_.count(); ++count) {
      const int components = std::min(count * panels_.width(), panels_.components);
      most = std::max(most, int64_t{divisions(components, device)} * (features_.count + 1) *
                                summed(components).pitch);
    }
    return most;
  }

  void reserve_screen(const Device& device) {
    constexpr std::size_t kEnoughBlocks = 8192;
    const int64_t slots = batches.largest();
    const int64_t components = job_.shape.components;
    const std::size_t moments = Statistics{job_.shape}.moments_size();
    const std::size_t fitting = device.workspace_bytes / (4 * sizeof(double) * moments);
    marked_sets_ =
        static_cast<int>(std::max<int64_t>(components, std::min(kEnoughBlocks, fitting)));
    screen_.bounds = panels_;
    memory_.reserve(screen_.bounds.tops, slots * panels_.count());
    memory_.reserve(screen_.terms, components * job_.shape.columns * kTermReals);
    memory_.reserve(screen_.priors, components);
    memory_.reserve(screen_.marks, components * slots / kSlotGroup);
    memory_.reserve(screen_.rows, job_.moments ? slots * panels_.columns : 0);
    memory_.reserve(screen_.probed, 1);
    memory_.reserve(marked_, job_.moments ? marked_sets_ * moments : 0);
  }

  void begin_screening(const Attempt& attempt, const Queue& queue) {
    screen_.bounds.shares =
        shares_ + int64_t{batches.largest()} * panels_.count() * panels_.width();
    screen_.order = attempt.partition.order + panels_.components;
    screen_.refusal = &attempt.doubts.refusal();
    find_screen_terms(attempt.mixtures, screen_, queue.stream());
    const int64_t sets = int64_t{marked_divisions()} * screen_.bounds.components;
    if (job_.moments) queue.set_bytes(marked_, 0, sets * Statistics{job_.shape}.moments_size());
  }

  void score(const DiagonalPass& pass, const Attempt& attempt, const Queue& queue) const {
    // A term that is gathered costs about as much as this many in the direct form.
    constexpr int kGathering = 16;
    const Device& device = queue.device();
    const int slots = pass.batch.slot_count;
    const auto multiply = [&](const Panels& panels, int first, bool bounds) {
      check(score_panels(pass, features_, panels, attempt.coefficients, batches.softmax, first,
                         bounds, device.multiprocessors, device.shared_bytes, queue.stream()),
            "configuring a kernel");
    };
    queue.set_bytes(pass.baselines, 0, slots);
    standardise_rows(pass, features_, panels_, queue.stream());
    if (panels_.components > 0) multiply(panels_, 0, false);
    if (!screens()) return;
    multiply(screen_.bounds, panels_.components, true);
    queue.set_bytes(screen_.marks, 0, int64_t{screen_.bounds.components} * slots / kSlotGroup);
    queue.set_bytes(screen_.probed, 0, 1);
    refine_bounds(pass, panels_, screen_, job_.shape.components / kGathering, queue.stream());
  }

  void expect(const DiagonalPass& pass, const Attempt& attempt, cudaStream_t stream) const {
    const RowOutputs& outputs = job_.outputs;
    double* const loglik = attempt.totals.data;
    const int count = total_panels(pass, panels_, attempt.partition, batches.softmax.scale, outputs,
                                   partials_, stream);
    add_partials(partials_, count, 1, 1, loglik, loglik, stream);
    if (!outputs.responsibilities) return;
    write_responsibilities(pass, panels_, screen_, attempt.partition, outputs.responsibilities,
                           stream);
  }

  void accumulate(const DiagonalPass& pass, const Attempt& attempt, const Queue& queue) const {
    constexpr int kLeastRows = 256;
    cudaStream_t stream = queue.stream();
    if (screens()) sum_marked(pass, panels_, screen_, marked_divisions(), marked_, stream);
    if (panels_.components == 0) return;
    const Features features = summed(panels_.components);
    const int64_t size = int64_t{features.count + 1} * features.pitch;
    const int used = std::min(divisions(panels_.components, queue.device()),
                              ceil_div(pass.batch.slot_count, kLeastRows));
    check(sum_panels(pass, features, panels_, used, attempt.group, partials_, stream),
          "configuring a kernel");
    add_partials(partials_, used, size, size, attempt.sums, attempt.sums, stream);
  }

  const Job& job_;
  double weight_;  // of all rows
  Features features_;
  Panels panels_;
  Screen screen_{};
  int marked_sets_ = 0;      // of moments, that `marked_` holds
  float* shares_ = nullptr;  // of the panels, and then of the screen
  double* partials_ = nullptr;
  double* marked_ = nullptr;
  DeviceMemory memory_;
};

}  // namespace

bool panels_serve(const Job& job, const Features& features, const Device& device) {
  const RowOutputs& out = job.outputs;
  const bool others = out.log_densities || out.densities || out.completed || out.draw_labels;
  return device.warp_groups && job.shape.models == 1 && !others && !job.known &&
         plan_panels(job.shape, features, device.shared_bytes).blocks > 0;
}

std::unique_ptr<Products> make_panel_products(const DeviceRows& rows, const Job& job,
                                              const Features& features, const Queue& queue) {
  const Panels panels = plan_panels(job.shape, features, queue.device().shared_bytes);
  return std::make_unique<PanelProducts>(rows, job, features, panels, queue);
}

}  // namespace gpuem::cuda
