// The product form's two products in fp16 halves, by cuBLAS.
#include <algorithm>
#include <bit>

#include "algebra.hpp"
#include "diagonal_forms.hpp"

namespace gpuem::cuda {
namespace {

using namespace kernels;

using Half = std::uint16_t;

int group_for(const Features& features) {
  return std::clamp<int>(std::bit_ceil(8U * features.pitch), 512, 4096);
}

/// Of one group's products, as `add_split_products` takes them.
int64_t products_size(const Features& features) {
  return int64_t{3 * features.count + 2} * features.pitch;
}

int64_t largest_slot_bytes(const Features& features) {
  return sizeof(float) * std::max<int64_t>({features.pitch, 2 * features.count,
                                            products_size(features) / group_for(features)});
}

class LibraryProducts final : public Products {
 public:
  LibraryProducts(const DeviceRows& rows, const Job& job, const Features& features,
                  const Queue& queue)
      : Products(rows, job, group_for(features), largest_slot_bytes(features), queue.device()),
        features_(features),
        algebra_(queue) {
    const int64_t slots = batches.largest();
    const int64_t summed = job.moments ? slots : 0;
    batches.reserve_scores(memory_, features.pitch);
    memory_.reserve(lines_, (3 * features.count + 1) * slots);
    memory_.reserve(batches.softmax.halves, sizeof(Half) * 2 * features.pitch * summed);
    memory_.reserve(products_, ceil_div<int64_t>(summed, longest_group) * products_size(features));
    memory_.allocate(queue);
  }

  int run(const Attempt& attempt, const Queue& queue) override {
    const int room = ceil_div(batches.largest(), longest_group) * attempt.group;
    for (int batch = 0; batch < batches.count(); ++batch) {
      const DiagonalPass pass = batches.pass(batch, attempt.mixtures);
      const int slots = pass.batch.slot_count;
      queue.set_bytes(pass.baselines, 0, slots);
      find_features(pass, features_, lines_, queue.stream());
      algebra_.multiply({.left = {attempt.coefficients, features_.pitch},
                         .right = {lines_, slots},
                         .out = {pass.batch.scores.data, features_.pitch},
                         .rows = features_.pitch,
                         .columns = slots,
                         .depth = 3 * features_.count,
                         .transpose = Transpose::kRight,
                         .scale = 1 / kCoefficientScale});
      batches.expect(pass, attempt.totals, queue.stream());
      for (int first = 0; attempt.sums != nullptr && first < slots; first += room)
        add(attempt, slots, first, std::min(slots, first + room), queue.stream());
    }
    return features_.pitch;
  }

 private:
  /// Adds the slots from `begin` to `end` to the sums.
  void add(const Attempt& attempt, int slots, int begin, int end, cudaStream_t stream) const {
    const int pitch = features_.pitch;
    const int count = features_.count;
    const int64_t size = products_size(features_);
    // Each group's responsibilities times its features from `first_line` on, as lines from `to` on.
    const auto multiply = [&](Half* shares, int first_line, int to) {
      for (int first = begin; first < end;) {
        const int depth = std::min(attempt.group, end - first);
        const int groups = (end - first) / depth;
        const int64_t out = (first - begin) / attempt.group * size + int64_t{to} * pitch;
        algebra_.multiply(
            {.left = {shares + int64_t{first} * 2 * pitch, 2 * pitch, int64_t{depth} * 2 * pitch},
             .right = {lines_ + int64_t{first_line} * slots + first, slots, depth},
             .out = {products_ + out, pitch, size},
             .rows = pitch,
             .columns = 3 * count + 1 - first_line,
             .depth = depth,
             .count = groups});
        first += groups * depth;
      }
    };
    auto* const highs = static_cast<Half*>(batches.softmax.halves);
    multiply(highs, count, 0);
    multiply(highs + pitch, 2 * count, 2 * count + 1);
    add_split_products(products_, ceil_div(end - begin, attempt.group), features_, attempt.sums,
                       stream);
  }

  Features features_;
  Algebra algebra_;
  Half* lines_ = nullptr;
  float* products_ = nullptr;
  DeviceMemory memory_;
};

}  // namespace

std::unique_ptr<Products> make_library_products(const DeviceRows& rows, const Job& job,
                                                const Features& features, const Queue& queue) {
  return std::make_unique<LibraryProducts>(rows, job, features, queue);
}

}  // namespace gpuem::cuda
