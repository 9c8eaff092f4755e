// The direct form's choice of strips and batches, and its launches.
#include <algorithm>
#include <bit>
#include <climits>
#include <utility>

#include "diagonal_forms.hpp"
#include "pass.hpp"

namespace gpuem::cuda {
namespace {

using namespace kernels;

/// What a kernel may use without asking, and what lets two blocks share a large multiprocessor.
constexpr int kPlainSharedBytes = 48 << 10;
constexpr int kMostSharedBytes = 112 << 10;

int lanes(bool single) { return kVectorBytes / (single ? 4 : 8); }

int floor_power(int count) { return static_cast<int>(std::bit_floor(1U * std::max(count, 1))); }

int shared_limit(const Device& device) { return std::min(device.shared_bytes, kMostSharedBytes); }

/// The tallest strip in which threads sum these columns and components, but no taller than leaves
/// a block for each multiprocessor. Its shared memory may be too much even with the fewest rows.
Strip summing_strip(int columns, int components, Stage stage, bool single, int64_t all_rows,
                    const Device& device) {
  const int width = lanes(single);
  Strip strip{.rows = kStripThreads * width,
              .columns = round_up(columns, width),
              .components = round_up(components, kThreadComponents)};
  const int owners = strip.columns / width * (strip.components / kThreadComponents);
  for (;; strip.rows /= 2) {
    constexpr int kBankVectors = 8;
    strip.slices = std::min(floor_power(kStripThreads / owners), strip.rows / width);
    strip.stride = strip.rows + width * (strip.slices < kBankVectors ? strip.slices : 1);
    const bool fits = std::cmp_less_equal(strip_bytes(strip, stage, single), shared_limit(device));
    const bool busy = all_rows >= int64_t{strip.rows} * device.multiprocessors;
    if (strip.rows == kSlotGroup || (fits && busy)) return strip;
  }
}

std::optional<Strip> fused_strip(const DeviceRows& rows, const Job& job, const Device& device) {
  const Shape& shape = job.shape;
  const bool single = rows.precision() == Type::kF32;
  const int owners =
      ceil_div(shape.columns, lanes(single)) * ceil_div(shape.components, kThreadComponents);
  if (job.assignment || job.outputs || owners > kStripThreads) return std::nullopt;
  const Strip strip = summing_strip(shape.columns, shape.components, Stage::kFused, single,
                                    rows.summary().rows * shape.models, device);
  if (std::cmp_greater(strip_bytes(strip, Stage::kFused, single), shared_limit(device))) {
    return std::nullopt;
  }
  // A short strip leaves most threads without scores to find. Only a small job gains even so.
  constexpr double kSmallJob = 2e5;  // cells and components for each multiprocessor
  const int scorers = strip.rows / lanes(single) * (strip.components / kThreadComponents);
  const double work =
      static_cast<double>(rows.summary().rows) * shape.all_components() * shape.columns;
  if (4 * scorers < kStripThreads && work > kSmallJob * device.multiprocessors) return std::nullopt;
  return strip;
}

/// Cuts the columns and components into even parts, whose strips fit any GPU.
Strip partial_strip(const DeviceRows& rows, const Shape& shape, const Device& device) {
  constexpr int kMostVectors = 16;
  const bool single = rows.precision() == Type::kF32;
  const auto even_part = [](int count, int most) { return ceil_div(count, ceil_div(count, most)); };
  return summing_strip(even_part(shape.columns, kMostVectors * lanes(single)),
                       even_part(shape.all_components(), kMostVectors * kThreadComponents),
                       Stage::kMoments, single, rows.summary().rows, device);
}

/// Has a vector of rows and kThreadComponents components for each thread.
Strip scoring_strip(const Shape& shape, bool single) {
  constexpr int kMostGroups = 8;
  const int needed = ceil_div(shape.all_components(), kThreadComponents);
  const int groups = std::min(kMostGroups, floor_power(2 * needed - 1));
  const int rows = kStripThreads / groups * lanes(single);
  Strip strip{.rows = rows, .columns = 1, .components = groups * kThreadComponents, .stride = rows};
  const auto most =
      static_cast<int>(kPlainSharedBytes / strip_bytes(strip, Stage::kScores, single));
  strip.columns = std::min(shape.columns, most);
  return strip;
}

/// The divisions of the rows that fill the GPU, in one round of blocks or in several, as far as
/// their partial sums fit.
int filling_divisions(const Shape& shape, const Strip& strip, bool fused, const Device& device) {
  const int blocks = fused ? shape.models
                           : ceil_div(shape.columns, strip.columns) *
                                 ceil_div(shape.all_components(), strip.components);
  const int resident = 2 * device.multiprocessors;
  const std::size_t sums = strip.spans() * Statistics{shape}.size() * sizeof(double);
  return std::max(1, std::min((8 * blocks > resident ? 4 * resident : resident) / blocks,
                              static_cast<int>(device.workspace_bytes / sums)));
}

}  // namespace

DirectForm::DirectForm(const DeviceRows& rows, const Job& job, const Queue& queue)
    : job_(job),
      single_(rows.precision() == Type::kF32),
      fused_(fused_strip(rows, job, queue.device())),
      summing_(fused_ ? *fused_ : partial_strip(rows, job.shape, queue.device())),
      scoring_(scoring_strip(job.shape, single_)),
      most_divisions_(filling_divisions(job.shape, summing_, fused_.has_value(), queue.device())),
      batches_(rows, job, batch_slots(queue.device())),
      terms_{nullptr, single_} {
  const Shape& shape = job.shape;
  if (fused_ || job.moments) {
    check(configure_moments(fused_ ? Stage::kFused : Stage::kMoments, single_,
                            rows.summary().gaps > 0, shared_limit(queue.device())),
          "configuring a kernel");
    memory_.reserve(partials_,
                    divisions(batches_.largest()) * summing_.spans() * Statistics{shape}.size());
  }
  if (!fused_) {
    batches_.reserve_scores(memory_, 0);
    const int64_t terms =
        int64_t{shape.columns} * round_up(shape.all_components(), scoring_.components);
    memory_.reserve(terms_.data, terms * kTermReals * size_of(rows.precision()));
  }
  memory_.allocate(queue);
}

bool DirectForm::fuses(const DeviceRows& rows, const Job& job, const Device& device) {
  return fused_strip(rows, job, device).has_value();
}

int64_t DirectForm::batch_slots(const Device& device) const {
  if (fused_) return INT_MAX;
  const int64_t slot_bytes = int64_t{job_.shape.all_components()} * (single_ ? 4 : 8);
  const int64_t room = static_cast<int64_t>(device.workspace_bytes) / slot_bytes;
  return round_up<int64_t>(std::max<int64_t>(room, 1), kSlotGroup);
}

int DirectForm::divisions(int slots) const {
  return std::min(most_divisions_, ceil_div(slots, summing_.rows));
}

void DirectForm::run_fused(const DiagonalMixtures& mixtures, bool on_host, const Statistics& totals,
                           double* result, const Queue& queue) const {
  for (int batch = 0; batch < batches_.count(); ++batch) {
    const DiagonalPass pass = batches_.pass(batch, mixtures);
    const int count = divisions(pass.batch.slot_count);
    fused_diagonal(pass, summing_, count, job_.moments, on_host, partials_, queue.stream());
    add_partials(partials_, count * summing_.spans(), totals.size(),
                 job_.moments ? totals.size() : job_.shape.models,
                 batch == 0 ? nullptr : totals.data,
                 batch + 1 == batches_.count() ? result : totals.data, queue.stream());
  }
}

void DirectForm::run(const DiagonalMixtures& mixtures, const Statistics& totals,
                     const Queue& queue) const {
  cudaStream_t stream = queue.stream();
  const int models = job_.shape.models;
  if (batches_.count() > 0 && !job_.assignment) {
    find_terms(mixtures, scoring_, terms_, stream);
    find_priors(mixtures, batches_.softmax, stream);
  }
  for (int batch = 0; batch < batches_.count(); ++batch) {
    const DiagonalPass pass = batches_.pass(batch, mixtures);
    if (job_.assignment) {
      assign_rows(pass.batch, job_.assignment, job_.shape.components, stream,
                  pass.first_empty_slot);
    } else {
      score_diagonal(pass, scoring_, terms_, stream);
      batches_.expect(pass, totals, stream);
    }
    if (!job_.moments) continue;
    const int count = divisions(pass.batch.slot_count);
    sum_diagonal(pass, summing_, count, partials_, stream);
    add_partials(partials_ + models, count * summing_.spans(), totals.size(),
                 totals.size() - models, totals.moments(0), totals.moments(0), stream);
  }
}

DiagonalBatches::DiagonalBatches(const DeviceRows& rows, const Job& job, int64_t most_slots)
    : job_(job), scores_{nullptr, rows.precision() == Type::kF32} {
  softmax = {.priors = scores_, .constants = scores_, .weigh = job.moments, .scale = 1};
  for (const Chunk& chunk : rows.chunks()) {
    const Segment& last = chunk.segments.back();
    DiagonalPass pass{
        .batch = {chunk.slots, chunk.on_device.segments, chunk.on_device.count},
        .gaps = rows.summary().gaps > 0,
        .first_empty_slot = last.slot + (last.kind == Kind::kEmpty ? 0 : last.slots())};
    pass.batch.known = job.known;
    pass.batch.resampling = job.resampling;
    const int end =
        job.outputs || job.assignment ? last.slot + last.slots() : pass.first_empty_slot;
    for (int first = 0; first < end; first += pass.batch.slot_count) {
      pass.batch.first_slot = first;
      pass.batch.slot_count = static_cast<int>(std::min<int64_t>(most_slots, end - first));
      largest_ = std::max(largest_, pass.batch.slot_count);
      passes_.push_back(pass);
    }
  }
}

void DiagonalBatches::reserve_scores(DeviceMemory& memory, int pitch) {
  const std::size_t components = job_.shape.all_components();
  const std::size_t real = scores_.single ? sizeof(float) : sizeof(double);
  pitch_ = pitch;
  memory.reserve(scores_.data, std::max<std::size_t>(components, pitch) * largest_ * real);
  memory.reserve(partials_, round_up(kSoftmaxBlocks, job_.shape.models));
  reserve_terms(memory);
}

void DiagonalBatches::reserve_terms(DeviceMemory& memory) {
  const std::size_t bytes =
      job_.shape.all_components() * (scores_.single ? sizeof(float) : sizeof(double));
  memory.reserve(softmax.priors.data, bytes);
  memory.reserve(softmax.constants.data, bytes);
  memory.reserve(baselines_, scores_.single ? largest_ : 0);
}

DiagonalPass DiagonalBatches::pass(int batch, const DiagonalMixtures& mixtures) const {
  DiagonalPass pass = passes_[batch];
  pass.batch.scores = scores_;
  pass.mixtures = mixtures;
  pass.baselines = baselines_;
  pass.pitch = pitch_;
  return pass;
}

void DiagonalBatches::expect(const DiagonalPass& pass, const Statistics& totals,
                             cudaStream_t stream) const {
  const int models = job_.shape.models;
  const int count = softmax_diagonal(pass, softmax, job_.outputs, partials_, stream);
  add_partials(partials_, count, models, models, totals.data, totals.data, stream);
  if (job_.outputs.completed && pass.gaps) impute_diagonal(pass, job_.outputs, stream);
}

}  // namespace gpuem::cuda
