#include "fit/climb.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "fit/diagnosis.hpp"

namespace gpuem {
namespace {

// A component with fewer rows than this is not worth extrapolating.
constexpr double kLeastRows = 1e-3;

// Reaches, in standard deviations: of an EM step that may be learnt from, and of any other step.
constexpr double kNearTop = 0.6;
constexpr double kLargestRadius = 1;

constexpr int kMostRefusals = 3;
constexpr int kMostFailures = 8;
constexpr int64_t kUsualTrace = 1024;

bool is_finite(const Statistics& statistics, int model, Workers workers) {
  const int components = statistics.shape.components;
  const auto moments = Eigen::VectorXd::Map(statistics.moments(model * components),
                                            int64_t{components} * statistics.moments_size());
  return std::isfinite(statistics.loglik(model) +
                       workers.sum(moments.size(), [&](auto part) { return moments(part).sum(); }));
}

}  // namespace

// Four mixtures, two frames, a step and the accelerator's memory, and its statistics in the engine.
double Climb::bytes(Shape shape) {
  const int64_t size = Frame::size(shape);
  const int64_t covariances = shape.covariance_count() * shape.covariance_size();
  const int64_t numbers = 6 * covariances + 4 * int64_t{shape.components} * (1 + shape.columns) +
                          size * (3 + 2 * Accelerator::depth(size)) +
                          Statistics{shape, nullptr}.size();
  return sizeof(double) * static_cast<double>(numbers);
}

Climb::Climb(Start start, int64_t iterations, const Summary& summary, const Floors& floors,
             const FitOptions& options)
    : summary_(summary),
      floors_(floors),
      options_(options),
      warm_up_(start.warm_up),
      best_(std::move(start.mixture)),
      image_(best_),
      frame_(best_.shape(), options.fixed, kLeastRows / row_count(summary)),
      trial_(best_),
      trial_image_(best_),
      trial_frame_(best_.shape(), options.fixed, kLeastRows / row_count(summary)),
      step_(frame_.gradient().size()),
      accelerator_(step_.size()),
      outlook_(options.ridge > 0),
      iterations_(iterations) {
  trace_.reserve(std::min(options.max_iterations, kUsualTrace) + 1);
}

bool Climb::within(double tolerance) const {
  // Weights that are not frequencies, such as those that sum to 1, must not loosen the fit.
  const double unit = summary_.weight / row_count(summary_);
  return !trace_.empty() && !frame_.reviving() && outlook_.remaining() < tolerance * unit;
}

bool Climb::failed() const { return failures_ >= kMostFailures; }

void Climb::take_em_step(const Statistics& statistics, int model, Mixture& image, Workers workers) {
  // Even where the weights are fixed, the frame needs each component's share of the rows.
  const Fixed fixed{.means = options_.fixed.means, .covariances = options_.fixed.covariances};
  maximise(statistics, model, trial_, image, workers.team, fixed);
  if (fixed.covariances) return;
  // The scatter is taken about the old mean, so a long move leaves a small variance unknown.
  for (int k = 0; k < image.components; ++k) {
    const double share = image.structure == Structure::kTied ? image.weights[k] : 1;
    const auto blur =
        8 * share * floors_.epsilon() * (mean_of(image, k) - mean_of(trial_, k)).cwiseAbs2();
    variances_of(image, k) = variances_of(image, k).cwiseMax(blur);
  }
  if (warm_up_.passes > 0) restrain(image, warm_up_, floors_);
  add_ridge(image, options_.ridge);
  floors_.impose(image, workers);
}

void Climb::warm_up(const Statistics& statistics, int model, Workers workers) {
  take_em_step(statistics, model, image_, workers);
  --warm_up_.passes;
  loglik_ = statistics.loglik(model);
  std::swap(best_, trial_);
  workers.copy(image_, trial_);
}

// Rows are rounded in the working precision, and factorisations at least in f64.
double Climb::rounding() const {
  const double conditioning = frame_.conditioning();
  return 2 * floors_.epsilon() *
             (std::abs(loglik_) + summary_.weight * std::sqrt(conditioning * best_.columns)) +
         4 * DBL_EPSILON * summary_.weight * conditioning;
}

bool Climb::trial_is_higher(double loglik, Workers workers) const {
  // A ridge leads EM away from the top of the log-likelihood, and rounding can hide a gain. The
  // slopes at the two ends of the step then say whether it went the right way.
  if (options_.ridge == 0 && std::abs(loglik - loglik_) > rounding()) return loglik > loglik_;
  return workers.dot(step_, frame_.gradient() + trial_frame_.gradient()) > 0;
}

/// Returns the curvature along the step.
double Climb::learn_from_trial(Workers workers) {
  const Eigen::VectorXd& before = frame_.gradient();
  const Eigen::VectorXd& after = trial_frame_.gradient();
  const double square = workers.dot(step_, step_);
  if (square == 0) return 1;
  if (options_.accelerate) {
    // Far from the top EM makes good progress, and no quadratic fits.
    if (std::max(frame_.gradient_reach(), trial_frame_.gradient_reach()) < kNearTop) {
      accelerator_.learn(step_, length_, before, after, workers);
    } else if (!extrapolated_) {
      accelerator_.forget();
    }
  }
  return workers.dot(step_, before - after) / square;
}

void Climb::accept_trial(double loglik) {
  if (extrapolated_ && length_ < 1) radius_ = std::min(2 * radius_, kLargestRadius);
  refusals_ = 0;
  loglik_ = loglik;
  std::swap(best_, trial_);
  std::swap(image_, trial_image_);
  std::swap(frame_, trial_frame_);
}

void Climb::refuse_trial(Workers workers) {
  radius_ = 0.4 * frame_.reach(step_, workers);
  if (++refusals_ < kMostRefusals) return;
  accelerator_.forget();
  radius_ = kFirstRadius;
}

void Climb::choose_trial(Workers workers) {
  extrapolated_ = !accelerator_.empty();
  length_ = 1;
  if (extrapolated_) {
    accelerator_.propose(frame_.gradient(), step_, workers);
    length_ = std::min(1.0, radius_ / frame_.reach(step_, workers));
    if (length_ < 1) workers.assign(step_, length_ * step_);
    // A step that is much less steep than EM's own comes from a memory that has gone stale.
    extrapolated_ = workers.dot(step_, frame_.gradient()) > 0.2 * frame_.gradient_square();
  }
  if (extrapolated_) {
    frame_.move(best_, image_, step_, trial_, workers);
    floors_.impose(trial_, workers);
  } else {
    accelerator_.forget();
    length_ = 1;
    workers.assign(step_, frame_.gradient());
    workers.copy(image_, trial_);
  }
  trial_.restore(options_.fixed, best_);
}

/// After a pass that overflowed or could not factorise a covariance, tries something safer.
void Climb::retreat(Workers workers) {
  if (extrapolated_) {
    accelerator_.forget();
    choose_trial(workers);
    return;
  }
  ++failures_;
  if (options_.fixed.covariances) return;
  const double share = std::pow(10.0, failures_ - kMostFailures + 1);
  for (int k = 0; k < trial_.covariance_count(); ++k) {
    auto variances = variances_of(trial_, k);
    for (int j = 0; j < trial_.columns; ++j) {
      variances[j] += share * (variances[j] + share * floors_.spread(j));
    }
  }
}

void Climb::advance(const Statistics& statistics, int model, Workers workers) {
  const bool first = trace_.empty();
  if (!is_finite(statistics, model, workers)) {
    retreat(workers);
    if (first) return;
    ++iterations_;
    trace_.push_back(loglik_);
    return;
  }
  failures_ = 0;
  if (warm_up_.passes > 0) return warm_up(statistics, model, workers);

  take_em_step(statistics, model, trial_image_, workers);
  trial_frame_.centre(trial_, trial_image_, workers);
  const double curvature = first ? 1 : learn_from_trial(workers);
  if (!extrapolated_ || trial_is_higher(statistics.loglik(model), workers)) {
    accept_trial(statistics.loglik(model));
  } else {
    refuse_trial(workers);
  }
  if (!first) ++iterations_;
  trace_.push_back(loglik_);
  outlook_.record({loglik_, rounding(), summary_.weight * frame_.gradient_square() / 2, curvature});
  choose_trial(workers);
}

}  // namespace gpuem
