#include "oracle.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

namespace test {
namespace {

using Real = long double;
using Line = std::vector<Real>;
using Indices = std::vector<int64_t>;

Real dot(const Line& a, const Line& b, size_t count) {
  return std::inner_product(a.data(), a.data() + count, b.data(), Real{0});
}

/// One component, given the columns `seen`.
class Conditional {
 public:
  Conditional(const Mixture& mixture, int64_t k, const Indices& seen)
      : mixture_(mixture), k_(k), seen_(seen) {
    for (const int64_t column : seen) {
      Line line = whitened_covariances(column);
      line.push_back(
          std::sqrt(mixture.covariance(k, column, column) - dot(line, line, line.size())));
      constant_ += std::log(line.back()) + std::log(2 * std::numbers::pi_v<Real>) / 2;
      cholesky_.push_back(line);
    }
    for (int64_t column = 0; column < mixture.columns(); ++column) {
      if (std::ranges::binary_search(seen, column)) continue;
      gone_.push_back(column);
      slopes_.push_back(whitened_covariances(column));
    }
  }

  /// The row's log-density. Sets `centred` to the completed row less the mean.
  Real evaluate(const Matrix& table, int64_t row, Line& centred) const {
    centred.resize(table.columns);
    Line white;
    for (const int64_t column : seen_) {
      centred[column] = Real{table(row, column)} - mixture_.means(k_, column);
      white.push_back(centred[column]);
    }
    whiten(white);
    for (size_t a = 0; a < gone_.size(); ++a) {
      centred[gone_[a]] = dot(slopes_[a], white, white.size());
    }
    return -constant_ - dot(white, white, white.size()) / 2;
  }

  /// Adds `mass` times the covariance of the gaps to a lower triangle.
  void add_uncertainty(Real mass, std::vector<Line>& scatter) const {
    for (size_t a = 0; a < gone_.size(); ++a) {
      for (size_t b = 0; b <= a; ++b) {
        scatter[gone_[a]][gone_[b]] += mass * (mixture_.covariance(k_, gone_[a], gone_[b]) -
                                               dot(slopes_[a], slopes_[b], seen_.size()));
      }
    }
  }

 private:
  void whiten(Line& x) const {
    for (size_t a = 0; a < x.size(); ++a) x[a] = (x[a] - dot(cholesky_[a], x, a)) / cholesky_[a][a];
  }

  /// Between the column and those factored so far.
  [[nodiscard]] Line whitened_covariances(int64_t column) const {
    Line line(cholesky_.size());
    for (size_t a = 0; a < line.size(); ++a) line[a] = mixture_.covariance(k_, column, seen_[a]);
    whiten(line);
    return line;
  }

  const Mixture& mixture_;
  int64_t k_;
  const Indices& seen_;
  Indices gone_;
  std::vector<Line> cholesky_;
  std::vector<Line> slopes_;
  Real constant_ = 0;
};

/// One component's weighted sums, about its current mean.
struct Moments {
  explicit Moments(int64_t columns) : sum(columns), scatter(columns, Line(columns)) {}

  void add(Real weight, const Line& centred) {
    if (weight == 0) return;
    mass += weight;
    for (size_t a = 0; a < sum.size(); ++a) {
      const Real weighted = weight * centred[a];
      sum[a] += weighted;
      for (size_t b = 0; b <= a; ++b) scatter[a][b] += weighted * centred[b];
    }
  }

  Real mass = 0;
  Line sum;
  std::vector<Line> scatter;
};

Mixture maximised(Mixture mixture, const std::vector<Moments>& moments) {
  Real total = 0;
  for (const Moments& component : moments) total += component.mass;
  for (int64_t k = 0; k < mixture.components(); ++k) {
    const auto& [mass, sum, scatter] = moments[k];
    mixture.weights[k] = static_cast<double>(mass / total);
    for (int64_t a = 0; a < mixture.columns() && mass > 0; ++a) {
      mixture.means(k, a) = static_cast<double>(mixture.means(k, a) + sum[a] / mass);
      for (int64_t b = 0; b <= a; ++b) {
        mixture.covariance(k, a, b) = mixture.covariance(k, b, a) =
            static_cast<double>((scatter[a][b] - sum[a] * sum[b] / mass) / mass);
      }
    }
  }
  return mixture;
}

std::map<Indices, Indices> rows_by_observed_columns(const Matrix& table) {
  std::map<Indices, Indices> groups;
  for (int64_t row = 0; row < table.rows; ++row) {
    Indices seen;
    for (int64_t column = 0; column < table.columns; ++column) {
      if (!std::isnan(table(row, column))) seen.push_back(column);
    }
    groups[seen].push_back(row);
  }
  return groups;
}

/// Fills the row's results, and returns its completed, centred values for each component.
std::vector<Line> score_row(const Matrix& table, int64_t row, const Mixture& mixture,
                            const std::vector<Conditional>& conditionals, Reference& result) {
  const int64_t components = mixture.components();
  std::vector<Line> centred(components);
  Line joint(components);
  for (int64_t k = 0; k < components; ++k) {
    const Real log_density = conditionals[k].evaluate(table, row, centred[k]);
    result.log_densities(row, k) = static_cast<double>(log_density);
    joint[k] = log_density + std::log(Real{mixture.weights[k]});
  }
  const Real largest = *std::ranges::max_element(joint);
  for (Real& value : joint) value = std::exp(value - largest);
  const Real total = std::accumulate(joint.begin(), joint.end(), Real{0});
  result.row_loglik[row] = static_cast<double>(largest + std::log(total));
  for (int64_t k = 0; k < components; ++k) {
    result.responsibilities(row, k) = static_cast<double>(joint[k] / total);
  }
  for (int64_t column = 0; column < table.columns; ++column) {
    if (!std::isnan(table(row, column))) continue;
    Real mean = 0;
    for (int64_t k = 0; k < components; ++k) {
      mean += joint[k] / total * (mixture.means(k, column) + centred[k][column]);
    }
    result.imputed(row, column) = static_cast<double>(mean);
  }
  return centred;
}

}  // namespace

Reference oracle(const Matrix& table, const Mixture& mixture, const Vector& weights,
                 const Matrix* assignment) {
  const int64_t components = mixture.components();
  Reference result{Matrix(table.rows, components), Matrix(table.rows, components), table,
                   Vector(table.rows)};
  const Matrix& shares = assignment != nullptr ? *assignment : result.responsibilities;
  std::vector moments(components, Moments(table.columns));
  Real loglik = 0;
  for (const auto& [seen, rows] : rows_by_observed_columns(table)) {
    std::vector<Conditional> conditionals;
    conditionals.reserve(components);
    for (int64_t k = 0; k < components; ++k) conditionals.emplace_back(mixture, k, seen);
    Line masses(components);
    for (const int64_t row : rows) {
      const std::vector<Line> centred = score_row(table, row, mixture, conditionals, result);
      if (seen.empty()) continue;
      const Real weight = weights.empty() ? 1 : weights[row];
      loglik += weight * result.row_loglik[row];
      for (int64_t k = 0; k < components; ++k) {
        moments[k].add(weight * shares(row, k), centred[k]);
        masses[k] += weight * shares(row, k);
      }
    }
    for (int64_t k = 0; k < components; ++k) {
      conditionals[k].add_uncertainty(masses[k], moments[k].scatter);
    }
  }
  result.loglik = static_cast<double>(loglik);
  result.next = maximised(mixture, moments);
  return result;
}

Matrix one_hot(const Labels& labels, int64_t components) {
  Matrix result(std::ssize(labels), components);
  for (int64_t row = 0; row < result.rows; ++row) result(row, labels[row]) = 1;
  return result;
}

}  // namespace test
