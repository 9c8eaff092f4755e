#include "diagonal_engine.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "diagonal_forms.hpp"

namespace gpuem::cuda {
namespace {

using namespace kernels;

/// Takes the product form for each pass that it would compute accurately, and else the direct one.
class DiagonalEngine final : public Engine {
 public:
  DiagonalEngine(const DeviceRows& rows, const Job& job, Context& context, const Queue& queue)
      : rows_(rows),
        job_(job),
        context_(context),
        mixtures_{{job.shape, nullptr}},
        totals_{job.shape, nullptr},
        sent_(mixtures_.whole_size()),
        received_(totals_.size() + 1),
        direct_(rows, job_, queue) {
    memory_.reserve(on_device_, mixtures_.whole_size());
    memory_.reserve(totals_.data, totals_.size() + 1);
    memory_.allocate(queue);
    mixtures_.data = on_device_;
    if (!direct_.fused() && ProductForm::suits(rows, job, queue.device())) {
      products_.emplace(rows, job_, queue);
    }
  }

  DiagonalEngine(const DiagonalEngine&) = delete;
  DiagonalEngine& operator=(const DiagonalEngine&) = delete;

  /// After a failure, the GPU may still be using the pinned memory.
  ~DiagonalEngine() override {
    if (!running_) return;
    const DeviceScope scope(rows_.place());
    cudaStreamSynchronize(static_cast<cudaStream_t>(context_.stream));
  }

  void start(std::span<const Mixture* const> mixtures) override {
    const Queue queue(rows_.place(), context_);
    const double magnitude = flatten(mixtures);
    running_ = true;
    doubt(received_.data()) = 0;
    const bool rides = direct_.fused() && mixtures_.whole_size() <= kRidingMixtures;
    if (!rides) queue.copy(on_device_, sent_.data(), mixtures_.whole_size());
    if (!direct_.fused()) return run_stages(magnitude, queue);
    direct_.run_fused(rides ? DiagonalMixtures{{job_.shape, sent_.data()}} : mixtures_, rides,
                      totals_, received_.data(), queue);
  }

  Statistics finish() override {
    const Queue queue(rows_.place(), context_);
    queue.wait();
    while (doubt(received_.data()) != 0) {
      run_stages(doubt(received_.data()), queue);
      queue.wait();
    }
    running_ = false;
    return {job_.shape, received_.data()};
  }

 private:
  /// What follows the statistics in their buffers.
  [[nodiscard]] double& doubt(double* statistics) const { return statistics[totals_.size()]; }

  /// Fills `sent_`, and returns the largest magnitude in the product form, if there is one.
  [[nodiscard]] double flatten(std::span<const Mixture* const> mixtures) const {
    const Shape& shape = job_.shape;
    std::atomic<double> largest = 1;
    const double operations = (products_ ? 20.0 : 4.0) * static_cast<double>(mixtures_.size());
    context_.team.run(shape.all_components(), operations, [&](int64_t c, int) {
      const Mixture& mixture = *mixtures[c / shape.components];
      const auto k = static_cast<int>(c % shape.components);
      double* out = sent_.data() + c * mixtures_.stride();
      *out++ = mixture.weights[k];
      *out++ = std::log(mixture.weights[k]);
      *out++ = job_.resampling ? job_.resampling.replicates[c / shape.components] : 0;
      std::copy_n(mixture.covariance(k), shape.columns,
                  std::copy_n(mixture.mean(k), shape.columns, out));
      const double own = products_ ? products_->magnitude(mixture, k) : 1;
      double seen = largest;
      while (own > seen && !largest.compare_exchange_weak(seen, own)) {
      }
    });
    choose_baselines(*mixtures.front(), sent_.data() + mixtures_.size());
    return largest;
  }

  /// About minus twice the log-density of a typical value of the heaviest component.
  void choose_baselines(const Mixture& mixture, double* baselines) const {
    std::fill_n(baselines, mixture.columns, 0.0);
    if (rows_.precision() != Type::kF32) return;
    const auto heaviest = std::ranges::max_element(mixture.weights) - mixture.weights.begin();
    const double* const variances = mixture.covariance(static_cast<int>(heaviest));
    for (int j = 0; j < mixture.columns; ++j) {
      const double baseline = std::round(8 * (1 + kLog2Pi + std::log(variances[j]))) / 8;
      if (std::abs(baseline) < 100) baselines[j] = baseline;
    }
  }

  void run_stages(double magnitude, const Queue& queue) const {
    const int64_t wanted = job_.moments ? totals_.size() + 1 : job_.shape.models;
    queue.set_bytes(totals_.data, 0, wanted);
    if (products_ && products_->covers(magnitude)) {
      products_->run(mixtures_, magnitude, totals_, &doubt(totals_.data), queue);
    } else {
      direct_.run(mixtures_, totals_, queue);
    }
    queue.copy(received_.data(), totals_.data, wanted);
  }

  const DeviceRows& rows_;
  Job job_;
  Context& context_;
  DiagonalMixtures mixtures_;
  Statistics totals_;
  double* on_device_ = nullptr;  // the mixtures' data
  DeviceMemory memory_;
  PinnedMemory sent_;
  PinnedMemory received_;
  DirectForm direct_;
  std::optional<ProductForm> products_;
  bool running_ = false;
};

}  // namespace

std::unique_ptr<Engine> make_diagonal_engine(const DeviceRows& rows, const Job& job,
                                             Context& context) {
  const Queue queue(rows.place(), context);
  return std::make_unique<DiagonalEngine>(rows, job, context, queue);
}

}  // namespace gpuem::cuda
