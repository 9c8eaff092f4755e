#include "diagonal_engine.hpp"

#include <algorithm>
#include <cmath>

#include "diagonal_forms.hpp"
#include "exchange.hpp"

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
        exchange_(rows.place(), context, mixtures_.whole_size(),
                  totals_.size() + Doubts::size(job.shape)),
        direct_(rows, job_, queue) {
    memory_.reserve(on_device_, mixtures_.whole_size());
    memory_.reserve(totals_.data, totals_.size() + Doubts::size(job.shape));
    memory_.allocate(queue);
    mixtures_.data = on_device_;
    if (ProductForm::method(rows, job, queue.device()) != ProductForm::Method::kNone)
      products_.emplace(rows, job_, queue);
  }

  void start(std::span<const Mixture* const> mixtures) override {
    const Queue queue(rows_.place(), context_);
    exchange_.begin(mixtures, job_);
    choose_baselines(*mixtures.front(), exchange_.sent() + mixtures_.size());
    if (!rides()) queue.copy(on_device_, exchange_.sent(), mixtures_.whole_size());
    if (products_) products_->assess(mixtures, context_.team);
    attempt(queue);
  }

  Statistics finish() override {
    const Queue queue(rows_.place(), context_);
    exchange_.wait(queue);
    while (products_ && products_->covers() && products_->reassess(doubts(exchange_.received()))) {
      attempt(queue);
      exchange_.wait(queue);
    }
    return {job_.shape, exchange_.received()};
  }

 private:
  [[nodiscard]] Doubts doubts(double* statistics) const { return {statistics + totals_.size()}; }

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

  [[nodiscard]] bool rides() const {
    return !products_ && direct_.fused() && mixtures_.whole_size() <= kRidingMixtures;
  }

  void attempt(const Queue& queue) {
    const int64_t wanted = job_.moments ? totals_.size() : job_.shape.models;
    const bool multiplies = products_ && products_->covers();
    if (!multiplies && direct_.fused()) {
      exchange_.expect(wanted);
      return direct_.run_fused(
          rides() ? DiagonalMixtures{{job_.shape, exchange_.sent()}} : mixtures_, rides(), totals_,
          exchange_.received(), queue);
    }
    queue.set_bytes(totals_.data, 0, wanted);
    if (multiplies) {
      const Doubts found = doubts(totals_.data);
      queue.set_bytes(found.data, 0, Doubts::size(job_.shape));
      products_->run(mixtures_, totals_, found, queue);
      queue.copy(doubts(exchange_.received()).data, found.data, Doubts::size(job_.shape));
    } else {
      direct_.run(mixtures_, totals_, queue);
    }
    queue.copy(exchange_.received(), totals_.data, wanted);
  }

  const DeviceRows& rows_;
  Job job_;
  Context& context_;
  DiagonalMixtures mixtures_;
  Statistics totals_;
  double* on_device_ = nullptr;  // the mixtures' data
  DeviceMemory memory_;
  Exchange exchange_;
  DirectForm direct_;
  std::optional<ProductForm> products_;
};

/// Gives each model a pass of its own.
class EngineInTurns final : public Engine {
 public:
  EngineInTurns(const DeviceRows& rows, const Job& job, Context& context, const Queue& queue)
      : replicates_(job.resampling.replicates),
        engine_(rows, of_one(job, &replicate_), context, queue),
        memory_(Statistics{job.shape}.size()),
        totals_{job.shape, memory_.data()},
        moments_(job.moments) {}

  static Job of_one(Job job, const std::uint32_t* replicate = nullptr) {
    job.shape.models = 1;
    if (job.resampling && replicate != nullptr) job.resampling.replicates = replicate;
    return job;
  }

  void start(std::span<const Mixture* const> mixtures) override {
    for (int model = 0; model < totals_.shape.models; ++model) {
      if (replicates_ != nullptr) replicate_ = replicates_[model];
      const Statistics own = engine_.run(*mixtures[model]);
      totals_.loglik(model) = own.loglik(0);
      if (!moments_) continue;
      std::copy_n(own.moments(0), own.size() - 1, totals_.moments(model * own.shape.components));
    }
  }

  Statistics finish() override { return totals_; }

 private:
  const std::uint32_t* replicates_;
  std::uint32_t replicate_ = 0;
  DiagonalEngine engine_;
  Buffer<double> memory_;
  Statistics totals_;
  bool moments_;
};

}  // namespace

std::unique_ptr<Engine> make_diagonal_engine(const DeviceRows& rows, const Job& job,
                                             Context& context) {
  const Queue queue(rows.place(), context);
  if (job.shape.models > 1 && ProductForm::method(rows, EngineInTurns::of_one(job),
                                                  queue.device()) == ProductForm::Method::kPanels)
    return std::make_unique<EngineInTurns>(rows, job, context, queue);
  return std::make_unique<DiagonalEngine>(rows, job, context, queue);
}

}  // namespace gpuem::cuda
