#include "fit/survey.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gpuem {
namespace {

using Eigen::MatrixXd;

std::vector<int> ranked_by(const std::vector<double>& keys) {
  std::vector<int> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int k) { return keys[k]; });
  return order;
}

double log_determinant(MatrixXd matrix) {
  return factorise(matrix) ? 2 * diagonal_of(matrix).array().log().sum() : -HUGE_VAL;
}

/// `among` has some component other than k.
int nearest_neighbour(const Mixture& mixture, int k, std::span<const int> among) {
  int nearest = among[among[0] == k ? 1 : 0];
  double least = HUGE_VAL;
  for (const int other : among) {
    const auto variances = variances_of(mixture, k) + variances_of(mixture, other);
    const auto gap = mean_of(mixture, k) - mean_of(mixture, other);
    const double distance = (gap.array().square() / variances.array()).sum();
    if (other == k || !(distance < least)) continue;
    least = distance;
    nearest = other;
  }
  return nearest;
}

/// A tied mixture, in coordinates that make its covariance the identity.
Mixture whitened(const Mixture& mixture) {
  Mixture result(mixture.components, mixture.columns, Structure::kSpherical);
  result.weights = mixture.weights;
  result.means = mixture.means;
  std::ranges::fill(result.covariances, 1.0);
  MatrixXd factor = covariance_of(mixture, 0);
  if (factorise(factor))
    whiten(factor, MatrixXd::Map(result.mean(0), result.columns, result.components));
  return result;
}

}  // namespace

MatrixXd joint_covariance(const Mixture& mixture, int a, int b) {
  const double share = mixture.weights[b] / (mixture.weights[a] + mixture.weights[b] + 1e-300);
  MatrixXd joint = (1 - share) * covariance_of(mixture, a) + share * covariance_of(mixture, b);
  add_outer_product(joint, mixture.structure, mean_of(mixture, b) - mean_of(mixture, a),
                    share * (1 - share));
  return joint;
}

Survey::Survey(const Mixture& mixture, const Summary& summary, const Setting& setting,
               const Earlier& earlier)
    : neighbours(mixture.components) {
  const Diagnosis diagnosis = diagnose_closely(mixture, summary, setting.floors, setting.workers);
  const auto survey = [&](const Mixture& seen) {
    find_neighbours(seen, earlier, setting.workers);
    rank(seen, diagnosis, setting.workers);
  };
  mixture.structure == Structure::kTied ? survey(whitened(mixture)) : survey(mixture);
}

void Survey::find_neighbours(const Mixture& mixture, const Earlier& earlier, Workers workers) {
  std::vector<int> all(mixture.components);
  std::iota(all.begin(), all.end(), 0);
  const double operations = 8.0 * mixture.components * mixture.components * mixture.columns;
  workers.team.run(mixture.components, operations, [&](int64_t task, int) {
    const auto k = static_cast<int>(task);
    const bool known = !earlier.neighbours.empty() && earlier.neighbours[k] >= 0;
    std::vector<int> among = known ? earlier.changed : all;
    if (known) among.push_back(earlier.neighbours[k]);
    neighbours[k] = nearest_neighbour(mixture, k, among);
  });
}

void Survey::rank(const Mixture& mixture, const Diagnosis& diagnosis, Workers workers) {
  std::vector<double> volumes(mixture.components);
  std::vector<double> losses(mixture.components);
  std::vector<double> tightness(mixture.components);
  workers.for_components(
      mixture, [&](int k, Scratch&) { volumes[k] = log_determinant(covariance_of(mixture, k)); });
  workers.for_components(mixture, [&](int k, Scratch&) {
    const int other = neighbours[k];
    const double joint = log_determinant(joint_covariance(mixture, k, other));
    const double loss = mixture.weights[k] * (joint - volumes[k]) +
                        mixture.weights[other] * (joint - volumes[other]);
    const bool sound = diagnosis.components[k] == Diagnosis::Health::kSound;
    losses[k] = !sound || std::isnan(loss) ? -HUGE_VAL : loss;
    tightness[k] = sound ? -volumes[k] / 2 - std::log(mixture.weights[k]) : HUGE_VAL;
  });
  spare = ranked_by(losses);
  loose = ranked_by(tightness);
}

}  // namespace gpuem
