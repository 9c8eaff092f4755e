// The product form: when it pays, and when it is accurate.
#include <algorithm>
#include <cmath>

#include "diagonal_forms.hpp"

namespace gpuem::cuda {
namespace {

using namespace kernels;

/// With more, the sum of the magnitudes is allowed less.
constexpr double kPlainColumns = 128;

/// How much the magnitudes may always grow in an iteration, before its moments are done again.
constexpr double kGrowth = 1.25;

/// Tensor cores truncate each term of an f32 sum, so rows are summed in groups. The variances are
/// good to 1e-4 while a group's rows times (magnitude - 1) stay below this.
constexpr double kTruncationBudget = 9000;

std::vector<Standard> standards_of(const DeviceRows& rows) {
  const auto rounded = [&](double x) {
    return rows.precision() == Type::kF32 ? static_cast<float>(x) : x;
  };
  std::vector<Standard> standards;
  for (const ColumnSummary& column : rows.summary().columns) {
    standards.push_back(
        {rounded(column.mean), column.constant() ? 1 : rounded(1 / std::sqrt(column.variance()))});
  }
  return standards;
}

bool weighted(const DeviceRows& rows) { return rows.chunks().front().slots.weights != nullptr; }

/// Brings a responsibility of 1 near the top of fp16's range, with room for heavy rows. One that
/// overflows even so raises a doubt.
double responsibility_scale(const DeviceRows& rows, const Job& job) {
  if (!weighted(rows) && !job.resampling) return 0x1p15;
  const Summary& summary = rows.summary();
  const double typical = summary.weight / static_cast<double>(summary.usable_rows);
  return std::ldexp(0x1p7, -std::ilogb(job.resampling ? std::max(typical, 1.0) : typical));
}

Features features_of(const DeviceRows& rows, const Shape& shape, bool halves) {
  return {.count = shape.columns * (rows.summary().gaps > 0 ? 3 : 2),
          .halves = halves,
          .pitch = round_up(shape.all_components(), 8)};
}

ProductForm::Method quickest(const DeviceRows& rows, const Job& job, const Device& device) {
  using enum ProductForm::Method;
  const Shape& shape = job.shape;
  const double work = static_cast<double>(rows.summary().rows) * shape.all_components() *
                      shape.columns / device.multiprocessors;
  const bool fuses = DirectForm::fuses(rows, job, device);
  const int all = shape.all_components();
  // Products pass the scores through memory, so only a large model gains on a fused kernel.
  const bool large =
      shape.columns >= 24 && all >= 16 && size_of(rows.precision()) * all * shape.columns >= 4096;
  if (fuses ? !large : std::min(shape.columns, all) < 8) return kNone;
  const bool doubles = device.double_tensors && work >= 5e5;
  // Halves need more work, to repay loading cuBLAS.
  const int components = doubles ? shape.components : all;
  if (rows.precision() == Type::kF32 && !fuses && components >= 64 && work >= 4e6)
    return panels_serve(job, features_of(rows, shape, true), device) ? kPanels : kLibrary;
  return doubles ? kDoubles : kNone;
}

int64_t slots_in(int64_t bytes, int64_t slot_bytes, int group) {
  const int64_t room = bytes / slot_bytes;
  return std::max<int64_t>(kSlotGroup, room - room % (room < group ? kSlotGroup : group));
}

}  // namespace

Products::Products(const DeviceRows& rows, const Job& job, int longest_group, int64_t slot_bytes,
                   const Device& device)
    : longest_group(longest_group),
      batches(rows, job,
              slots_in(static_cast<int64_t>(device.workspace_bytes), slot_bytes, longest_group)) {}

ProductForm::Method ProductForm::method(const DeviceRows& rows, const Job& job,
                                        const Device& device) {
  // The summary does not say how far out rows without weight lie.
  if (job.assignment || (job.outputs && weighted(rows))) return Method::kNone;
  const Method found = quickest(rows, job, device);
  const bool standardises =
      std::ranges::all_of(rows.summary().columns, [&](const ColumnSummary& column) {
        // Every component cancels in a constant column.
        if (column.constant()) return found == Method::kPanels;
        const double reach = std::max(column.maximum - column.mean, column.mean - column.minimum);
        return reach <
               (found == Method::kDoubles ? 1e50 : kFarthest - 1) * std::sqrt(column.variance());
      });
  return standardises ? found : Method::kNone;
}

ProductForm::ProductForm(const DeviceRows& rows, const Job& job, const Queue& queue)
    : job_(job),
      method_(method(rows, job, queue.device())),
      limits_{28, 256},
      standards_(standards_of(rows)),
      features_(features_of(rows, job.shape, method_ != Method::kDoubles)),
      weight_(rows.summary().weight),
      magnitudes_(job.shape.all_components()),
      order_(magnitudes_.size()) {
  const int64_t pitch = features_.pitch;
  const int64_t bytes = features_.halves ? 2 * pitch * (3 * features_.count + 1)
                                         : 8 * (features_.constants_at(job.shape.columns) + pitch);
  Standard* standards = nullptr;
  memory_.reserve(standards, standards_.size());
  memory_.reserve(coefficients_, bytes);
  memory_.reserve(sums_, job.moments ? (features_.count + 1) * pitch : 0);
  memory_.reserve(order_on_device_, order_.size());
  memory_.allocate(queue);
  features_.standards = standards;
  queue.copy(standards, standards_.data(), standards_.size());
  queue.set_bytes(static_cast<char*>(coefficients_), 0, bytes);
  if (method_ == Method::kDoubles) {
    limits_ = rows.precision() == Type::kF32 ? Limits{1e9, 4e9} : Limits{1e4, 4e4};
    products_ = make_double_products(rows, job, features_, queue);
    return;
  }
  const bool panels = method_ == Method::kPanels;
  products_ = (panels ? make_panel_products : make_library_products)(rows, job, features_, queue);
  double& scale = products_->batches.softmax.scale;
  if (job.moments) scale = responsibility_scale(rows, job);
  // Below this, too much of a mass lies in responsibilities that only their low parts hold.
  least_mass_ =
      0x1p-11 * static_cast<double>(rows.summary().rows) / scale / (panels ? 1 : kLowScale);
}

double ProductForm::magnitude(const Mixture& mixture, int k) const {
  const double* const means = mixture.mean(k);
  const double* const variances = mixture.covariance(k);
  double largest = 1;
  double excess = 0;
  for (int j = 0; j < mixture.columns; ++j) {
    const auto [centre, scale] = standards_[j];
    const double mean = (means[j] - centre) * scale;
    const double magnitude = (1 + mean * mean) / (variances[j] * scale * scale);
    if (!(magnitude > 0 && magnitude < limits_.column)) return HUGE_VAL;
    largest = std::max(largest, magnitude);
    excess += magnitude - 1;
  }
  excess *= std::sqrt(std::max(1.0, mixture.columns / kPlainColumns));
  return std::abs(excess) < limits_.excess ? largest : HUGE_VAL;
}

void ProductForm::assess(std::span<const Mixture* const> mixtures, Team& team) {
  const int components = job_.shape.components;
  const int64_t count = std::ssize(magnitudes_);
  refused_ = false;
  team.run(count, 20.0 * static_cast<double>(count) * job_.shape.columns, [&](int64_t c, int) {
    const Mixture& mixture = *mixtures[c / components];
    const auto k = static_cast<int>(c % components);
    // The moments of a component that has starved would only raise a doubt.
    const double mass = mixture.weights[k] * weight_;
    magnitudes_[c] =
        job_.moments && mass > 0 && mass < least_mass_ ? HUGE_VAL : magnitude(mixture, k);
  });
}

bool ProductForm::reassess(const Doubts& doubts) {
  bool again = refused_ = doubts.refusal() != 0;
  for (std::size_t c = 0; job_.moments && c < magnitudes_.size(); ++c) {
    again |= doubts.magnitudes()[c] != 0;
    magnitudes_[c] = std::max(magnitudes_[c], doubts.magnitudes()[c]);
  }
  return again;
}

bool ProductForm::covers() const {
  return method_ == Method::kPanels ? !refused_ : std::ranges::max(magnitudes_) < limits_.column;
}

double ProductForm::trusted_magnitude(int group) const {
  if (method_ == Method::kDoubles) return kGrowth * limits_.column;
  return 1 + kTruncationBudget / (method_ == Method::kPanels ? 3 * group : group);
}

Partition ProductForm::partition(const Queue& queue) {
  const auto count = static_cast<int>(order_.size());
  int multiplied = 0;
  for (int c = 0; c < count; ++c) {
    if (multiplies(c)) order_[multiplied++] = c;
  }
  if (multiplied == count) return {multiplied, nullptr};
  for (int c = 0, place = multiplied; c < count; ++c) {
    if (!multiplies(c)) order_[place++] = c;
  }
  queue.copy(order_on_device_, order_.data(), order_.size());
  return {multiplied, order_on_device_};
}

void ProductForm::run(const DiagonalMixtures& mixtures, const Statistics& totals,
                      const Doubts& doubts, const Queue& queue) {
  const Softmax& softmax = products_->batches.softmax;
  const Partition places = partition(queue);
  int group = products_->longest_group;
  for (const int c : std::span(order_).first(places.multiplied)) {
    while (trusted_magnitude(group) < kGrowth * magnitudes_[c]) group /= 2;
  }
  find_coefficients(mixtures, features_, places, coefficients_, softmax, queue.stream());
  if (job_.moments) queue.set_bytes(sums_, 0, int64_t{features_.count + 1} * features_.pitch);
  Features summed = features_;
  summed.pitch =
      products_->run({mixtures, places, coefficients_, group, sums_, totals, doubts}, queue);
  if (!job_.moments) return;
  const Trust trust{least_mass_, trusted_magnitude(group), doubts.magnitudes()};
  centre_sums(mixtures, summed, places, sums_, softmax.scale, trust, totals, queue.stream());
}

}  // namespace gpuem::cuda
