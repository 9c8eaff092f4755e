#include "fit/frame.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "triangular.hpp"

namespace gpuem {

using std::numbers::sqrt2;

int64_t Frame::size(Shape shape) {
  return int64_t{shape.components} * (1 + shape.columns) +
         int64_t{shape.covariance_count()} * shape.covariance_freedom();
}

Frame::Frame(Shape shape, Fixed fixed, double least_weight)
    : shape_(shape),
      fixed_weights_(fixed.weights),
      shared_(tied() && !fixed.covariances ? shape.covariance_freedom() : 0),
      own_(!tied() && !fixed.covariances ? shape.covariance_freedom() : 0),
      block_(1 + shape.columns + own_),
      least_weight_(least_weight),
      factors_(shape.columns, int64_t{shape.covariance_count()} * covariance_width(shape)),
      scales_(shape.components),
      reaches_(shape.components),
      gradient_(int64_t{shape.components} * block_ + shared_),
      conditioning_(shape.covariance_count()) {}

int64_t Frame::factor_at(int k) const { return tied() ? 0 : int64_t{k} * covariance_width(shape_); }

/// Finds the factor, and the coordinates and conditioning at weight 1. False if it has no factor.
bool Frame::centre_covariance(const Mixture& origin, const Mixture& image, int k,
                              Coordinates coordinates, Scratch& scratch) {
  const int d = shape_.columns;
  auto factor = factors_.middleCols(factor_at(k), covariance_width(shape_));
  factor = covariance_of(origin, k);
  const bool fixed = coordinates.size() == 0;
  Eigen::MatrixXd& ratio = scratch.matrix;
  if (!fixed) ratio = covariance_of(image, k);
  if (!(fixed ? factorise(factor) : factorise(ratio) && factorise(factor, ratio))) return false;
  conditioning_[k] = (variances_of(origin, k).array() / diagonal_of(factor).array().square()).sum();
  if (fixed) return true;
  if (shape_.structure == Structure::kSpherical) {
    coordinates[0] = std::sqrt(2.0 * d) * std::log(ratio(0));
  } else if (shape_.structure == Structure::kDiagonal) {
    coordinates = sqrt2 * ratio.col(0).array().log();
  } else {
    for (int j = 0, at = 0; j < d; at += d - j, ++j) {
      coordinates.segment(at, d - j) = ratio.col(j).tail(d - j);
      coordinates[at] = sqrt2 * std::log(ratio(j, j));
    }
  }
  return true;
}

void Frame::centre_component(const Mixture& origin, const Mixture& image, int k, Scratch& scratch) {
  auto coordinates = gradient_.segment(int64_t{k} * block_, block_);
  const double weight = (fixed_weights_ ? image : origin).weights[k];
  const bool placed =
      std::min(weight, image.weights[k]) >= least_weight_ &&
      (tied() ? tied_factorised_
              : centre_covariance(origin, image, k, coordinates.tail(own_), scratch));
  if (!tied()) conditioning_[k] = placed ? weight * conditioning_[k] : 0;
  scales_[k] = placed ? std::sqrt(weight) : 0;
  if (!placed) {
    coordinates.setZero();
    return;
  }
  coordinates[0] = std::log(image.weights[k] / weight);
  auto shift = coordinates.segment(1, shape_.columns);
  shift = mean_of(image, k) - mean_of(origin, k);
  whiten(factors_.middleCols(factor_at(k), covariance_width(shape_)), shift);
  coordinates *= scales_[k];
}

void Frame::centre(const Mixture& origin, const Mixture& image, Workers workers) {
  if (tied()) {
    tied_factorised_ =
        centre_covariance(origin, image, 0, gradient_.tail(shared_), workers.own_scratch());
    if (!tied_factorised_) {
      gradient_.setZero();
      conditioning_.setZero();
    }
  }
  workers.for_components(
      origin, [&](int k, Scratch& scratch) { centre_component(origin, image, k, scratch); });
  gradient_reach_ = reach(gradient_, workers);
  gradient_square_ = workers.dot(gradient_, gradient_);
  reviving_ = false;
  for (int k = 0; k < origin.components && !fixed_weights_; ++k) {
    reviving_ |= origin.weights[k] < least_weight_ && image.weights[k] > 1.001 * origin.weights[k];
  }
}

double Frame::reach(const Eigen::VectorXd& step, Workers workers) {
  workers.team.run(scales_.size(), 25.0 * static_cast<double>(step.size()), [&](int64_t k, int) {
    reaches_[k] = scales_[k] > 0 ? step.segment(k * block_, block_).norm() / scales_[k] : 0;
  });
  return std::max(step.tail(shared_).norm(), reaches_.maxCoeff());
}

void Frame::move_covariance(const Eigen::Ref<const Eigen::VectorXd>& coordinates, double scale,
                            int k, Mixture& target, Scratch& scratch) const {
  const int d = shape_.columns;
  const auto factor = factors_.middleCols(factor_at(k), covariance_width(shape_));
  auto covariance = covariance_of(target, k);
  if (shape_.structure == Structure::kSpherical) {
    covariance.setConstant(factor(0, 0) * factor(0, 0) *
                           std::exp(std::sqrt(2.0 / d) * coordinates[0] / scale));
  } else if (shape_.structure == Structure::kDiagonal) {
    covariance.col(0) =
        factor.col(0).array().square() * (sqrt2 / scale * coordinates.array()).exp();
  } else {
    Eigen::MatrixXd& ratio = scratch.matrix;
    ratio.setZero(d, d);
    for (int j = 0, at = 0; j < d; at += d - j, ++j) {
      ratio.col(j).tail(d - j) = coordinates.segment(at, d - j) / scale;
      ratio(j, j) = std::exp(ratio(j, j) / sqrt2);
    }
    square_product(factor.data(), ratio.data(), d, covariance.data());
  }
}

void Frame::move(const Mixture& origin, const Mixture& image, const Eigen::VectorXd& step,
                 Mixture& target, Workers workers) const {
  const int d = shape_.columns;
  if (shared_ > 0 && tied_factorised_) {
    move_covariance(step.tail(shared_), 1, 0, target, workers.own_scratch());
  } else if (shared_ > 0) {
    target.covariances = image.covariances;
  }
  workers.for_components(origin, [&](int k, Scratch& scratch) {
    if (scales_[k] == 0) {
      target.weights[k] = image.weights[k];
      mean_of(target, k) = mean_of(image, k);
      if (own_ > 0) covariance_of(target, k) = covariance_of(image, k);
      return;
    }
    const auto coordinates = step.segment(int64_t{k} * block_, block_);
    const auto shift = coordinates.segment(1, d) / scales_[k];
    const auto factor = factors_.middleCols(factor_at(k), covariance_width(shape_));
    target.weights[k] = origin.weights[k] * std::exp(coordinates[0] / scales_[k]);
    if (is_diagonal(shape_.structure)) {
      scratch.vector = factor.col(0).cwiseProduct(shift);
    } else {
      scratch.vector.setZero(d);
      for (int j = 0; j < d; ++j)
        scratch.vector.tail(d - j) += factor.col(j).tail(d - j) * shift[j];
    }
    mean_of(target, k) = mean_of(origin, k) + scratch.vector;
    if (own_ > 0) move_covariance(coordinates.tail(own_), scales_[k], k, target, scratch);
  });
  const double total = std::accumulate(target.weights.begin(), target.weights.end(), 0.0);
  for (double& weight : target.weights) weight /= total;
}

}  // namespace gpuem
