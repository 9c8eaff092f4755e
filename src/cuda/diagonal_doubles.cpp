// The product form's two products on f64 tensor cores.
#include <algorithm>

#include "diagonal_forms.hpp"
#include "pass.hpp"

namespace gpuem::cuda {
namespace {

using namespace kernels;

class DoubleProducts final : public Products {
 public:
  DoubleProducts(const DeviceRows& rows, const Job& job, const Features& features,
                 const Queue& queue)
      : Products(rows, job, kSlotGroup, features.pitch * size_of(rows.precision()), queue.device()),
        features_(features),
        size_(int64_t{features.count + 1} * features.pitch) {
    const Device& device = queue.device();
    check(configure_doubles(rows.precision() == Type::kF32, rows.summary().gaps > 0,
                            device.shared_bytes),
          "configuring a kernel");
    const auto fitting = static_cast<int64_t>(device.workspace_bytes / (sizeof(double) * size_));
    room_ = static_cast<int>(
        std::min<int64_t>(double_partials(job.shape.columns, features, device.multiprocessors),
                          std::max<int64_t>(fitting, kLeastDoublePartials)));
    batches.reserve_scores(memory_, features.pitch);
    memory_.reserve(partials_, job.moments ? room_ * size_ : 0);
    memory_.allocate(queue);
  }

  int run(const Attempt& attempt, const Queue& queue) override {
    cudaStream_t stream = queue.stream();
    for (int batch = 0; batch < batches.count(); ++batch) {
      const DiagonalPass pass = batches.pass(batch, attempt.mixtures);
      score_in_doubles(pass, features_, static_cast<const double*>(attempt.coefficients), stream);
      batches.expect(pass, attempt.totals, stream);
      if (attempt.sums == nullptr) continue;
      const int count = sum_in_doubles(pass, features_, room_, partials_, stream);
      add_partials(partials_, count, size_, size_, attempt.sums, attempt.sums, stream);
    }
    return features_.pitch;
  }

 private:
  Features features_;
  int64_t size_;  // of a set of sums
  int room_;
  double* partials_ = nullptr;
  DeviceMemory memory_;
};

}  // namespace

std::unique_ptr<Products> make_double_products(const DeviceRows& rows, const Job& job,
                                               const Features& features, const Queue& queue) {
  return std::make_unique<DoubleProducts>(rows, job, features, queue);
}

}  // namespace gpuem::cuda
