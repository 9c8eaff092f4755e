// The product form's two products in kernels of our own, on an H100.
#include <algorithm>

#include "diagonal_forms.hpp"
#include "pass.hpp"

namespace gpuem::cuda {

using namespace kernels;

Panels PanelProducts::plan(const Job& job, const Features& features, const Device& device) {
  const RowOutputs& out = job.outputs;
  const bool others = out.log_densities || out.densities || out.completed || out.draw_labels;
  const bool serves =
      device.warp_groups && features.single && job.shape.models == 1 && !others && !job.known;
  return serves ? plan_panels(job.shape, features, device.shared_bytes) : Panels{};
}

// Screening may need a panel more, and a second copy of the rows.
int64_t PanelProducts::slot_bytes(const Panels& panels) {
  return int64_t{sizeof(float)} *
         std::max((panels.count() + 1) * panels.width(), 2 * panels.columns);
}

PanelProducts::PanelProducts(const Job& job, const Features& features, const Panels& panels,
                             int64_t slots, const Queue& queue)
    : job_(job), features_(features), panels_(panels), slots_(slots) {
  constexpr std::size_t kEnoughBlocks = 8192;
  const int64_t components = job.shape.components;
  const int64_t lines = slots * (panels.count() + 1);
  const std::size_t moments = Statistics{job.shape}.moments_size();
  marked_sets_ = static_cast<int>(std::max<int64_t>(
      components,
      std::min(kEnoughBlocks, queue.device().workspace_bytes / (4 * sizeof(double) * moments))));
  int64_t partials = kSoftmaxBlocks;
  for (int count = 1; job.moments && count <= panels.count(); ++count) {
    const int most = std::min(count * panels.width(), panels.components);
    partials = std::max(partials, int64_t{divisions(most, queue.device())} * (features.count + 1) *
                                      summed(most).pitch);
  }
  memory_.reserve(panels_.values, slots * panels.columns);
  memory_.reserve(shares_, lines * panels.width());
  memory_.reserve(panels_.tops, lines);
  memory_.reserve(panels_.factors, lines);
  memory_.reserve(panels_.labels, job.outputs.labels ? lines : 0);
  memory_.reserve(partials_, partials);
  memory_.reserve(screen_.bounds.tops, lines);
  memory_.reserve(screen_.terms, components * job.shape.columns * kTermReals);
  memory_.reserve(screen_.priors, components);
  memory_.reserve(screen_.marks, components * slots / kSlotGroup);
  memory_.reserve(screen_.rows, job.moments ? slots * panels.columns : 0);
  memory_.reserve(screen_.probed, 1);
  memory_.reserve(marked_, job.moments ? marked_sets_ * moments : 0);
  memory_.allocate(queue);
  queue.set_bytes(panels_.values, 0, slots * panels.columns);
  if (job.moments || job.outputs.responsibilities) panels_.shares = shares_;
  screen_.bounds = {.blocks = panels.blocks,
                    .columns = panels.columns,
                    .values = panels_.values,
                    .tops = screen_.bounds.tops};
}

Features PanelProducts::summed(int components) const {
  Features features = features_;
  features.pitch = round_up(components, 8);
  return features;
}

int PanelProducts::divisions(int components, const Device& device) const {
  return panel_divisions(features_, {panels_.blocks, components}, job_.shape.columns,
                         device.multiprocessors);
}

int PanelProducts::marked_divisions() const {
  constexpr int kMost = 64;
  return std::min(kMost, marked_sets_ / screen_.bounds.components);
}

Features PanelProducts::begin(const DiagonalMixtures& mixtures, const Partition& partition,
                              const Doubts& doubts, const Queue& queue) {
  partition_ = partition;
  panels_.components = partition.multiplied;
  screen_.bounds.components = job_.shape.components - partition.multiplied;
  if (screens()) {
    screen_.bounds.shares = shares_ + slots_ * panels_.count() * panels_.width();
    screen_.order = partition.order + partition.multiplied;
    screen_.refusal = &doubts.refusal();
    find_screen_terms(mixtures, screen_, queue.stream());
    const int64_t sets = int64_t{marked_divisions()} * screen_.bounds.components;
    if (job_.moments) queue.set_bytes(marked_, 0, sets * Statistics{job_.shape}.moments_size());
  }
  return summed(partition.multiplied);
}

void PanelProducts::score(const DiagonalPass& pass, const void* coefficients,
                          const Softmax& softmax, const Queue& queue) const {
  // A term that is gathered costs about as much as this many in the direct form.
  constexpr int kGathering = 16;
  const Device& device = queue.device();
  const auto multiply = [&](const Panels& panels, int first, bool bounds) {
    check(score_panels(pass, features_, panels, coefficients, softmax, first, bounds,
                       device.multiprocessors, device.shared_bytes, queue.stream()),
          "configuring a kernel");
  };
  standardise_rows(pass, features_, panels_, queue.stream());
  if (panels_.components > 0) multiply(panels_, 0, false);
  if (!screens()) return;
  multiply(screen_.bounds, panels_.components, true);
  queue.set_bytes(screen_.marks, 0,
                  int64_t{screen_.bounds.components} * pass.batch.slot_count / kSlotGroup);
  queue.set_bytes(screen_.probed, 0, 1);
  refine_bounds(pass, panels_, screen_, job_.shape.components / kGathering, queue.stream());
}

void PanelProducts::add(const DiagonalPass& pass, const void* coefficients, const Softmax& softmax,
                        int group, double* loglik, double* sums, const Queue& queue) const {
  cudaStream_t stream = queue.stream();
  const RowOutputs& outputs = job_.outputs;
  score(pass, coefficients, softmax, queue);
  const int count =
      total_panels(pass, panels_, partition_, softmax.scale, outputs, partials_, stream);
  add_partials(partials_, count, 1, 1, loglik, loglik, stream);
  if (outputs.responsibilities)
    write_responsibilities(pass, panels_, screen_, partition_, outputs.responsibilities, stream);
  if (sums == nullptr) return;
  if (screens()) sum_marked(pass, panels_, screen_, marked_divisions(), marked_, stream);
  if (panels_.components == 0) return;
  constexpr int kLeastRows = 256;
  const Features features = summed(panels_.components);
  const int64_t size = int64_t{features.count + 1} * features.pitch;
  const int used = std::min(divisions(panels_.components, queue.device()),
                            ceil_div(pass.batch.slot_count, kLeastRows));
  check(sum_panels(pass, features, panels_, used, group, partials_, stream),
        "configuring a kernel");
  add_partials(partials_, used, size, size, sums, sums, stream);
}

void PanelProducts::end(const Mixtures& mixtures, double scale, double weight,
                        const Statistics& totals, const Queue& queue) const {
  if (!screens()) return;
  total_marked(mixtures, screen_, marked_, marked_divisions(), scale, weight, totals,
               queue.stream());
}

}  // namespace gpuem::cuda
