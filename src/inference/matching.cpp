#include "inference/matching.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "fit/covariances.hpp"

namespace gpuem {
namespace {

/// The Hungarian method, by shortest augmenting paths. It takes O(K^2) if each row's cheapest
/// column is a different one, and O(K^3) at worst.
class Assigner {
 public:
  explicit Assigner(const Eigen::MatrixXd& costs)
      : costs_(costs),
        size_(static_cast<int>(costs.rows())),
        row_prices_(size_),
        column_prices_(size_ + 1),
        rows_(size_ + 1, kFree),
        before_(size_) {
    for (int row = 0; row < size_; ++row) place(row);
  }

  [[nodiscard]] std::vector<int> rows() const { return {rows_.begin(), rows_.end() - 1}; }

 private:
  static constexpr int kFree = -1;

  /// Searches from a spare last column, which holds the new row, for the nearest free one.
  void place(int row) {
    rows_[size_] = row;
    distances_.assign(size_, HUGE_VAL);
    reached_.assign(size_ + 1, false);
    int column = size_;
    while (rows_[column] != kFree) column = reach_from(column);
    for (; column != size_; column = before_[column]) rows_[column] = rows_[before_[column]];
  }

  /// Returns the nearest column that is not yet reached, and moves the prices by its distance.
  int reach_from(int column) {
    reached_[column] = true;
    const int row = rows_[column];
    int nearest = kFree;
    for (int j = 0; j < size_; ++j) {
      if (reached_[j]) continue;
      const double distance = costs_(row, j) - row_prices_[row] - column_prices_[j];
      if (distance < distances_[j]) {
        distances_[j] = distance;
        before_[j] = column;
      }
      if (nearest == kFree || distances_[j] < distances_[nearest]) nearest = j;
    }
    const double step = distances_[nearest];
    for (int j = 0; j <= size_; ++j) {
      if (reached_[j]) {
        row_prices_[rows_[j]] += step;
        column_prices_[j] -= step;
      } else {
        distances_[j] -= step;
      }
    }
    return nearest;
  }

  const Eigen::MatrixXd& costs_;
  int size_;
  std::vector<double> row_prices_;
  std::vector<double> column_prices_;
  std::vector<int> rows_;    // of each column
  std::vector<int> before_;  // the column before each on its shortest path
  std::vector<double> distances_;
  std::vector<bool> reached_;
};

/// Inverts covariance k in place, and returns the logarithm of its determinant.
double invert(Mixture& mixture, int k) {
  auto covariance = covariance_of(mixture, k);
  Eigen::MatrixXd factor = covariance;
  factorise(factor);
  if (is_diagonal(mixture.structure)) {
    covariance = covariance.cwiseInverse();
  } else {
    Eigen::MatrixXd whitener = Eigen::MatrixXd::Identity(mixture.columns, mixture.columns);
    whiten(factor, whitener);
    covariance.noalias() = whitener.transpose() * whitener;
  }
  return 2 * diagonal_of(factor).array().log().sum();
}

}  // namespace

std::vector<int> cheapest_assignment(const Eigen::MatrixXd& costs) {
  return Assigner(costs).rows();
}

Matcher::Matcher(const Mixture& original, Fixed fixed)
    : original_(original), fixed_(fixed), inverse_(original), constants_(original.components) {
  if (original.components == 1) return;
  // A tied determinant is the same for all components, so it sways no match.
  const bool tied = original.structure == Structure::kTied;
  if (tied) invert(inverse_, 0);
  for (int k = 0; k < original.components; ++k) {
    constants_[k] =
        (tied ? 0 : invert(inverse_, k)) - 2 * std::log(std::max(original.weights[k], DBL_MIN));
  }
}

bool Matcher::exchangeable(int a, int b) const {
  const Mixture& mixture = original_;
  const auto same = [](const double* x, const double* y, int64_t count) {
    return std::equal(x, x + count, y);
  };
  return (!fixed_.weights || mixture.weights[a] == mixture.weights[b]) &&
         (!fixed_.means || same(mixture.mean(a), mixture.mean(b), mixture.columns)) &&
         (!fixed_.covariances ||
          same(mixture.covariance(a), mixture.covariance(b), mixture.covariance_stride()));
}

double Matcher::cost(const Mixture& refit, int from, int to) const {
  // Far above any cost that decides a match, and far enough below overflow to be summed.
  constexpr double kHighest = 1e200;
  if (!exchangeable(from, to)) return HUGE_VAL;
  const int d = refit.columns;
  const double* const precision = inverse_.covariance(to);
  const double* const covariance = refit.covariance(from);
  const auto offset = mean_of(refit, from) - mean_of(original_, to);
  double sum = std::inner_product(covariance, covariance + refit.shape().covariance_size(),
                                  precision, constants_[to]);
  for (int j = 0; j < d; ++j) {
    sum +=
        offset[j] * (is_diagonal(refit.structure) ? precision[j] * offset[j]
                                                  : covariance_of(inverse_, to).col(j).dot(offset));
  }
  return std::isfinite(sum) ? std::min(refit.weights[from] * sum, kHighest) : kHighest;
}

Mixture Matcher::matched(const Mixture& refit) const {
  if (refit.components == 1) return refit;
  Eigen::MatrixXd costs(refit.components, refit.components);
  for (int to = 0; to < refit.components; ++to) {
    for (int from = 0; from < refit.components; ++from) costs(from, to) = cost(refit, from, to);
  }
  return select(refit, cheapest_assignment(costs));
}

}  // namespace gpuem
