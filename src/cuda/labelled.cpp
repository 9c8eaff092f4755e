// The moments of complete rows that each belong to one component. A batch of rows is sorted by
// label and copied into f64 tiles in that order. Each label's rows are cut into pieces, which are
// summed as if there were one component.
#include "labelled.hpp"

#include <algorithm>
#include <numeric>

#include "labels.hpp"
#include "pass.hpp"
#include "rows.hpp"
#include "staging.hpp"

namespace gpuem::cuda {
namespace {

using namespace kernels;

class LabelSums {
 public:
  LabelSums(int64_t rows, Shape shape, const Queue& queue)
      : queue_(queue),
        totals_{shape, nullptr},
        partials_{{1, 1, shape.columns, shape.structure}, nullptr},
        centres_{.blocks = ceil_div(shape.columns, 8)} {
    // The gather needs a few columns of a batch to fit in L2.
    constexpr int64_t kMostRows = 1 << 20;
    const int64_t d = shape.columns;
    const auto room =
        static_cast<int64_t>(queue.device().workspace_bytes / (sizeof(double) * (d + 6)));
    batch_rows_ = static_cast<int>(std::min({rows, kMostRows, std::max<int64_t>(room, 256)}));

    // Enough warps for a few waves, but no piece whose sums would outweigh its rows.
    const bool diagonal = is_diagonal(shape.structure);
    const int64_t jobs = diagonal ? d : scatter_jobs(shape.columns);
    const int64_t even = batch_rows_ * jobs / (32 * queue.device().multiprocessors);
    piece_rows_ = std::max({even, int64_t{128}, diagonal ? 0 : d});
    const int64_t pieces = std::min(shape.components, batch_rows_) + batch_rows_ / piece_rows_;
    const int64_t slots = batch_rows_ + pieces * kTileRows;

    check(grouping_scratch_bytes(batch_rows_, grouping_.scratch_bytes), "planning a sort");
    for (std::uint32_t** array :
         {&grouping_.keys, &grouping_.order, &grouping_.sorted_keys, &grouping_.sorted_order}) {
      memory_.reserve(*array, batch_rows_);
    }
    memory_.reserve(grouping_.scratch, grouping_.scratch_bytes);
    memory_.reserve(claims_, shape.components + 1);
    memory_.reserve(centres_.centres, sizeof(double) * shape.components * stride());
    memory_.reserve(starts_, shape.components + 1);
    memory_.reserve(pieces_, pieces);
    memory_.reserve(positions_, pieces);
    memory_.reserve(sources_, slots);
    memory_.reserve(batch_.scores.data, sizeof(double) * slots);
    memory_.reserve(batch_.values.data, sizeof(double) * slots * d);
    memory_.reserve(partials_.data, pieces * partials_.size());
    memory_.reserve(totals_.data, totals_.size());
    memory_.allocate(queue);
    queue.set_bytes(claims_, 0, shape.components + 1);
    queue.set_bytes(centres(), 0, int64_t{shape.components} * stride());
    queue.set_bytes(totals_.data, 0, totals_.size());
  }

  /// Returns whether all labels are legal.
  [[nodiscard]] bool find_centres(const std::vector<Labelled>& chunks) const {
    for (const Labelled& rows : chunks) claim_centres(rows, claims_, queue_.stream());
    for (const Labelled& rows : chunks) {
      fetch_centres(rows, claims_, centres(), stride(), queue_.stream());
    }
    unsigned long long illegal = 0;
    queue_.copy(&illegal, claims_ + totals_.shape.components, 1);
    queue_.wait();
    return illegal == 0;
  }

  void add(const Labelled& rows) {
    Buffer<int> starts(rows.components + 1);
    for (int first = 0; first < rows.segment.rows; first += batch_rows_) {
      grouping_.first_row = first;
      grouping_.rows = std::min(batch_rows_, rows.segment.rows - first);
      check(sort_labels(rows, grouping_, starts_, queue_.stream()), "sorting the labels");
      queue_.copy(starts.data(), starts_, starts.size());
      queue_.wait();
      send_pieces(cut_into_runs(starts, piece_rows_));
      gather_labelled(rows, grouping_.sorted_order, positions_, sources_, batch_, queue_.stream());
      sum_pieces(batch_, centres_, partials_, queue_.stream());
      add_pieces(partials_, starts_, totals_, queue_.stream());
    }
  }

  void deliver(double* points, const Statistics& moments, Context& context) const {
    const Shape shape = totals_.shape;
    const int device = queue_.device().number;
    copy(dense(moments.data, kHost, moments.size()), dense(totals_.data, device, totals_.size()),
         context);
    Array padded = dense(centres(), device, shape.components, stride());
    padded.shape[1] = shape.columns;
    copy(dense(points, kHost, shape.components, shape.columns), padded, context);
  }

 private:
  [[nodiscard]] int stride() const { return 8 * centres_.blocks; }
  [[nodiscard]] double* centres() const { return static_cast<double*>(centres_.centres); }

  /// Also replaces the starts with each component's first piece.
  void send_pieces(const Buffer<Run>& runs) {
    const Segment all{.width = totals_.shape.columns};
    Buffer<Segment> pieces;
    Buffer<int> positions;
    Buffer<int> first_pieces(totals_.shape.components + 1, 0);
    batch_.slot_count = 0;
    for (const Run& run : runs) {
      pieces.push_back(all.slice(batch_.slot_count, static_cast<int>(run.rows)));
      pieces.back().pattern = run.component;
      positions.push_back(static_cast<int>(run.first));
      ++first_pieces[run.component + 1];
      batch_.slot_count += round_up(pieces.back().rows, kTileRows);
    }
    std::partial_sum(first_pieces.begin(), first_pieces.end(), first_pieces.begin());
    queue_.copy(pieces_, pieces.data(), pieces.size());
    queue_.copy(positions_, positions.data(), positions.size());
    queue_.copy(starts_, first_pieces.data(), first_pieces.size());
    batch_.pieces = pieces_;
    batch_.piece_count = static_cast<int>(pieces.size());
  }

  const Queue& queue_;
  Statistics totals_;
  Statistics partials_;
  Projections centres_;
  int batch_rows_;
  int64_t piece_rows_;
  Grouping grouping_{};
  Batch batch_{};
  unsigned long long* claims_;
  int* starts_;
  Segment* pieces_;
  int* positions_;
  std::uint32_t* sources_;
  DeviceMemory memory_;
};

}  // namespace

bool DeviceRows::label_moments(const Assignment& labels, double* centres, const Statistics& moments,
                               Context& context) const {
  const Queue queue(device_, context);
  std::vector<Labelled> chunks;
  chunks.reserve(chunks_.size());
  for (const Chunk& chunk : chunks_) {
    chunks.push_back({chunk.slots, chunk.segments.front(), labels, moments.shape.components});
  }
  LabelSums sums(summary_.rows, moments.shape, queue);
  if (!sums.find_centres(chunks)) return false;
  for (const Labelled& rows : chunks) sums.add(rows);
  sums.deliver(centres, moments, context);
  return true;
}

}  // namespace gpuem::cuda
