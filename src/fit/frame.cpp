#include "fit/frame.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace gpuem {

using std::numbers::sqrt2;

Frame::Frame(int components, int columns, double least_weight)
    : columns_(columns),
      block_(triangle(columns + 1)),
      least_weight_(least_weight),
      factors_(columns, int64_t{components} * columns),
      scales_(components),
      gradient_(int64_t{components} * block_),
      conditioning_(components) {}

void Frame::centre_component(const Mixture& origin, const Mixture& image, int k, Scratch& scratch) {
  const int d = columns_;
  auto coordinates = gradient_.segment(int64_t{k} * block_, block_);
  auto factor = factors_.middleCols(int64_t{k} * d, d);
  Eigen::MatrixXd& ratio = scratch.matrix;
  factor = covariance_of(origin, k);
  ratio = covariance_of(image, k);
  if (std::min(origin.weights[k], image.weights[k]) < least_weight_ || !factorise(factor) ||
      !factorise(ratio)) {
    coordinates.setZero();
    scales_[k] = conditioning_[k] = 0;
    return;
  }
  coordinates[0] = std::log(image.weights[k] / origin.weights[k]);
  auto shift = coordinates.segment(1, d);
  shift = mean_of(image, k) - mean_of(origin, k);
  factor.triangularView<Eigen::Lower>().solveInPlace(shift);
  ratio.triangularView<Eigen::StrictlyUpper>().setZero();
  factor.triangularView<Eigen::Lower>().solveInPlace(ratio);
  for (int j = 0, at = 1 + d; j < d; at += d - j, ++j) {
    coordinates.segment(at, d - j) = ratio.col(j).tail(d - j);
    coordinates[at] = sqrt2 * std::log(ratio(j, j));
  }
  scales_[k] = std::sqrt(origin.weights[k]);
  coordinates *= scales_[k];
  conditioning_[k] =
      origin.weights[k] *
      (covariance_of(origin, k).diagonal().array() / factor.diagonal().array().square()).sum();
}

void Frame::centre(const Mixture& origin, const Mixture& image, Workers workers) {
  workers.for_components(
      origin, [&](int k, Scratch& scratch) { centre_component(origin, image, k, scratch); });
  reviving_ = false;
  for (int k = 0; k < origin.components; ++k) {
    reviving_ |= origin.weights[k] < least_weight_ && image.weights[k] > 1.001 * origin.weights[k];
  }
}

double Frame::reach(const Eigen::VectorXd& step) const {
  double most = 0;
  for (int64_t k = 0; k < scales_.size(); ++k) {
    if (scales_[k] > 0) most = std::max(most, step.segment(k * block_, block_).norm() / scales_[k]);
  }
  return most;
}

void Frame::move(const Mixture& origin, const Mixture& image, const Eigen::VectorXd& step,
                 Mixture& target, Workers workers) const {
  const int d = columns_;
  workers.for_components(origin, [&](int k, Scratch& scratch) {
    auto covariance = covariance_of(target, k);
    if (scales_[k] == 0) {
      target.weights[k] = image.weights[k];
      mean_of(target, k) = mean_of(image, k);
      covariance = covariance_of(image, k);
      return;
    }
    const auto coordinates = step.segment(int64_t{k} * block_, block_) / scales_[k];
    const auto factor = factors_.middleCols(int64_t{k} * d, d);
    target.weights[k] = origin.weights[k] * std::exp(coordinates[0]);
    Eigen::MatrixXd& ratio = scratch.matrix;
    ratio.setZero(d, d);
    scratch.vector.setZero(d);
    for (int j = 0, at = 1 + d; j < d; at += d - j, ++j) {
      scratch.vector.tail(d - j) += factor.col(j).tail(d - j) * coordinates[1 + j];
      ratio.col(j).tail(d - j) = coordinates.segment(at, d - j);
      ratio(j, j) = std::exp(coordinates[at] / sqrt2);
    }
    mean_of(target, k) = mean_of(origin, k) + scratch.vector;
    scratch.other.noalias() = factor.triangularView<Eigen::Lower>() * ratio;
    covariance.setZero();
    covariance.selfadjointView<Eigen::Lower>().rankUpdate(scratch.other);
    covariance.triangularView<Eigen::StrictlyUpper>() = covariance.transpose();
  });
  const double total = std::accumulate(target.weights.begin(), target.weights.end(), 0.0);
  for (double& weight : target.weights) weight /= total;
}

}  // namespace gpuem
