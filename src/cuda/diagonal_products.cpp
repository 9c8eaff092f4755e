// The product form: when it is accurate, and its matrix products.
#include <algorithm>
#include <bit>
#include <cmath>

#include "diagonal_forms.hpp"
#include "pass.hpp"

namespace gpuem::cuda {
namespace {

using namespace kernels;

/// A component's magnitude in a column is (1 + m^2) / v, for its standardised mean m and variance
/// v. It is 1 where nothing cancels, and rounding errors grow in proportion.
struct Limits {
  double column;  // of one magnitude
  double excess;  // of the sum of magnitude - 1 over up to kPlainColumns columns
};

constexpr double kPlainColumns = 128;

Limits limits(bool single) { return single ? Limits{28, 256} : Limits{1e4, 4e4}; }

/// How much the magnitudes may always grow in an iteration, before its moments are done again.
constexpr double kGrowth = 1.25;

/// Tensor cores truncate each term of an f32 sum, so rows are summed in groups. The variances are
/// good to 1e-4 while a group's rows times (magnitude - 1) stay below this.
constexpr double kTruncationBudget = 9000;

constexpr std::size_t kHalfBytes = 2;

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

Features features_of(const DeviceRows& rows, const Shape& shape) {
  return {.count = shape.columns * (rows.summary().gaps > 0 ? 3 : 2),
          .single = rows.precision() == Type::kF32,
          .pitch = round_up(shape.all_components(), 8)};
}

bool has_panels(const DeviceRows& rows, const Job& job, const Device& device) {
  return PanelProducts::plan(job, features_of(rows, job.shape), device).blocks > 0;
}

void* advanced(void* data, int64_t bytes) { return static_cast<char*>(data) + bytes; }

}  // namespace

bool ProductForm::suits(const DeviceRows& rows, const Job& job, const Device& device) {
  constexpr int kLeastComponents = 64;
  constexpr int kLeastColumns = 8;
  constexpr double kLeastWork = 4e6;  // for each multiprocessor, to repay loading cuBLAS
  const Summary& summary = rows.summary();
  const Shape& shape = job.shape;
  const double work = static_cast<double>(summary.rows) * shape.all_components() * shape.columns;
  // The summary does not say how far out rows without weight lie.
  if (job.assignment || (job.outputs && weighted(rows)) || shape.columns < kLeastColumns ||
      shape.all_components() < kLeastComponents || work < kLeastWork * device.multiprocessors) {
    return false;
  }
  return std::ranges::all_of(summary.columns, [&](const ColumnSummary& column) {
    const double reach = std::max(column.maximum - column.mean, column.mean - column.minimum);
    // Every component cancels in a constant column.
    if (column.constant()) return has_panels(rows, job, device);
    return reach < (kFarthest - 1) * std::sqrt(column.variance());
  });
}

bool ProductForm::screens(const DeviceRows& rows, const Job& job, const Device& device) {
  return suits(rows, job, device) && has_panels(rows, job, device);
}

ProductForm::ProductForm(const DeviceRows& rows, const Job& job, const Queue& queue)
    : job_(job),
      standards_(standards_of(rows)),
      features_(features_of(rows, job.shape)),
      panels_(PanelProducts::plan(job, features_, queue.device())),
      longest_group_(panels_.blocks > 0
                         ? 1024
                         : std::clamp<int>(std::bit_ceil(8U * features_.pitch), 512, 4096)),
      weight_(rows.summary().weight),
      magnitudes_(job.shape.all_components()),
      order_(magnitudes_.size()),
      batches_(rows, job, batch_slots(queue.device())),
      products_{nullptr, features_.single} {
  const std::size_t real = size_of(rows.precision());
  const std::size_t part = features_.single ? kHalfBytes : real;
  const std::size_t lines = features_.parts() * features_.count + 1;
  const std::size_t pitch = features_.pitch;
  const int slots = batches_.largest();
  Standard* standards = nullptr;
  memory_.reserve(standards, standards_.size());
  memory_.reserve(coefficients_, lines * pitch * part);
  memory_.reserve(sums_, job.moments ? (features_.count + 1) * pitch : 0);
  if (panels_.blocks > 0) {
    batches_.reserve_terms(memory_);
    memory_.reserve(order_on_device_, order_.size());
  } else {
    algebra_ = std::make_unique<Algebra>(queue);
    batches_.reserve_scores(memory_, features_.pitch);
    memory_.reserve(lines_, lines * slots * part);
    const std::size_t summed = job.moments ? slots : 0;
    memory_.reserve(batches_.softmax.halves, features_.single ? 2 * pitch * summed * part : 0);
    memory_.reserve(products_.data,
                    ceil_div<std::size_t>(summed, longest_group_) * product_lines() * pitch * real);
  }
  memory_.allocate(queue);
  features_.standards = standards;
  queue.copy(standards, standards_.data(), standards_.size());
  queue.set_bytes(static_cast<char*>(coefficients_), 0, lines * pitch * part);
  if (!features_.single) return;
  if (!algebra_) in_panels_.emplace(job, features_, panels_, slots, queue);
  // Below this, too much of a mass lies in responsibilities that only their low parts hold.
  if (job.moments) batches_.softmax.scale = responsibility_scale(rows, job);
  least_mass_ = 0x1p-11 * static_cast<double>(rows.summary().rows) / batches_.softmax.scale /
                (in_panels_ ? 1 : kLowScale);
}

int64_t ProductForm::product_lines() const {
  return features_.single ? 3 * features_.count + 2 : features_.count + 1;
}

int64_t ProductForm::batch_slots(const Device& device) const {
  const int64_t pitch = features_.pitch;
  const int64_t reals = std::max({pitch, 2 * int64_t{features_.count},
                                  product_lines() * pitch / longest_group_});  // for each slot
  const int64_t bytes =
      panels_.blocks > 0 ? PanelProducts::slot_bytes(panels_) : reals * (features_.single ? 4 : 8);
  const int64_t room = static_cast<int64_t>(device.workspace_bytes) / bytes;
  return std::max<int64_t>(kSlotGroup,
                           room - room % (room < longest_group_ ? kSlotGroup : longest_group_));
}

double ProductForm::magnitude(const Mixture& mixture, int k) const {
  const Limits most = limits(features_.single);
  const double* const means = mixture.mean(k);
  const double* const variances = mixture.covariance(k);
  double largest = 1;
  double excess = 0;
  for (int j = 0; j < mixture.columns; ++j) {
    const auto [centre, scale] = standards_[j];
    const double mean = (means[j] - centre) * scale;
    const double magnitude = (1 + mean * mean) / (variances[j] * scale * scale);
    if (!(magnitude > 0 && magnitude < most.column)) return HUGE_VAL;
    largest = std::max(largest, magnitude);
    excess += magnitude - 1;
  }
  excess *= std::sqrt(std::max(1.0, mixture.columns / kPlainColumns));
  return std::abs(excess) < most.excess ? largest : HUGE_VAL;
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

bool ProductForm::multiplies(int c) const {
  return magnitudes_[c] < limits(features_.single).column;
}

bool ProductForm::covers() const {
  return in_panels_ ? !refused_ : std::ranges::max(magnitudes_) < limits(features_.single).column;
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
  cudaStream_t stream = queue.stream();
  const Partition places = partition(queue);
  const auto trusted = [&](int group) {
    return features_.single ? 1 + kTruncationBudget / (in_panels_ ? 3 * group : group)
                            : kGrowth * limits(false).column;
  };
  int group = longest_group_;
  for (const int c : std::span(order_).first(places.multiplied)) {
    while (trusted(group) < kGrowth * magnitudes_[c]) group /= 2;
  }
  find_coefficients(mixtures, features_, places, coefficients_, batches_.softmax, stream);
  const Features summed =
      in_panels_ ? in_panels_->begin(mixtures, places, doubts, queue) : features_;
  if (job_.moments) queue.set_bytes(sums_, 0, int64_t{summed.count + 1} * summed.pitch);
  for (int batch = 0; batch < batches_.count(); ++batch) {
    const DiagonalPass pass = batches_.pass(batch, mixtures);
    if (features_.single) queue.set_bytes(pass.baselines, 0, pass.batch.slot_count);
    if (in_panels_) {
      in_panels_->add(pass, coefficients_, batches_.softmax, group, totals.data, sums_, queue);
    } else {
      multiply(pass, group, totals, stream);
    }
  }
  if (!job_.moments) return;
  const Trust trust{least_mass_, trusted(group), doubts.magnitudes()};
  centre_sums(mixtures, summed, places, sums_, batches_.softmax.scale, trust, totals, stream);
  if (in_panels_) in_panels_->end(mixtures, batches_.softmax.scale, weight_, totals, queue);
}

void ProductForm::multiply(const DiagonalPass& pass, int group, const Statistics& totals,
                           cudaStream_t stream) const {
  const int slots = pass.batch.slot_count;
  const int pitch = features_.pitch;
  find_features(pass, features_, lines_, stream);
  algebra_->multiply({.left = {coefficients_, pitch},
                      .right = {lines_, slots},
                      .out = {pass.batch.scores.data, pitch},
                      .rows = pitch,
                      .columns = slots,
                      .depth = features_.parts() * features_.count,
                      .halves = features_.single,
                      .transpose = Transpose::kRight,
                      .scale = features_.single ? 1 / kCoefficientScale : 1});
  batches_.expect(pass, totals, stream);
  const int room = ceil_div(batches_.largest(), longest_group_) * group;
  for (int first = 0; job_.moments && first < slots; first += room) {
    add_products(pass.batch, first, std::min(slots, first + room), group, stream);
  }
}

void ProductForm::add_products(const Batch& batch, int begin, int end, int group,
                               cudaStream_t stream) const {
  const int slots = batch.slot_count;
  const int pitch = features_.pitch;
  const int count = features_.count;
  const int64_t size = product_lines() * pitch;
  const int64_t part = features_.single ? kHalfBytes : sizeof(double);
  const int64_t real = features_.single ? sizeof(float) : sizeof(double);
  // Each group's responsibilities times its features from `first_line` on, as lines from `to` on.
  const auto multiply = [&](void* shares, int share_pitch, int first_line, int to) {
    for (int first = begin; first < end;) {
      const int depth = std::min(group, end - first);
      const int groups = (end - first) / depth;
      const int64_t out = (first - begin) / group * size + int64_t{to} * pitch;
      algebra_->multiply(
          {.left = {advanced(shares, part * first * share_pitch), share_pitch,
                    int64_t{depth} * share_pitch},
           .right = {advanced(lines_, part * (int64_t{first_line} * slots + first)), slots, depth},
           .out = {advanced(products_.data, real * out), pitch, size},
           .rows = pitch,
           .columns = features_.parts() * count + 1 - first_line,
           .depth = depth,
           .halves = features_.single,
           .count = groups});
      first += groups * depth;
    }
  };
  const int groups = ceil_div(end - begin, group);
  if (!features_.single) {
    multiply(batch.scores.data, pitch, 0, 0);
    return add_partials(products_.as<double>(), groups, size, size, sums_, sums_, stream);
  }
  void* const highs = batches_.softmax.halves;
  multiply(highs, 2 * pitch, count, 0);
  multiply(advanced(highs, part * pitch), 2 * pitch, 2 * count, 2 * count + 1);
  add_split_products(products_.as<float>(), groups, features_, sums_, stream);
}

}  // namespace gpuem::cuda
