#include "fit/moves.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/diagnosis.hpp"
#include "fit/survey.hpp"
#include "random.hpp"

namespace gpuem {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Health = Diagnosis::Health;

class Draws {
 public:
  Draws(std::uint64_t seed, int stream) : seed_(seed), stream_(stream) {}

  double next() { return uniform(seed_, Purpose::kMove, stream_, 0, count_++); }

  /// One of the ranked components: any may come, but the first come most often.
  int pick(const std::vector<int>& ranked) {
    const double rank = std::pow(static_cast<double>(ranked.size()) + 1, next()) - 1;
    return ranked[std::min(static_cast<std::size_t>(rank), ranked.size() - 1)];
  }

 private:
  std::uint64_t seed_;
  int stream_;
  std::uint32_t count_ = 0;
};

// A tied covariance is left to the next M-step, here and in `split`.
void merge(Mixture& mixture, int freed, int into) {
  const double weight = mixture.weights[into] + mixture.weights[freed];
  if (mixture.structure != Structure::kTied) {
    covariance_of(mixture, into) = joint_covariance(mixture, into, freed);
  }
  mean_of(mixture, into) += mixture.weights[freed] / (weight + 1e-300) *
                            (mean_of(mixture, freed) - mean_of(mixture, into));
  mixture.weights[into] = weight;
}

/// What the widths of components are compared with: the pooled covariance, or its diagonal.
class Yardstick {
 public:
  /// Among few components, the correlation that two clusters in one cause is itself the clue.
  explicit Yardstick(const Mixture& mixture)
      : factor_(pooled_covariance(mixture)),
        variances_(diagonal_of(factor_)),
        whole_(mixture.structure == Structure::kFull && mixture.components > 3 &&
               factorise(factor_)) {}

  /// One standard deviation of component k, along a random direction that leans towards those in
  /// which it is wider than the others.
  [[nodiscard]] VectorXd long_axis(const Mixture& mixture, int k, Draws& draws) const {
    const bool whole = whole_ && draws.next() < 0.75;
    VectorXd axis(mixture.columns);
    for (int j = 0; j < mixture.columns; ++j) {
      axis[j] = std::pow(2 * draws.next() - 1, 3) * std::sqrt(variances_[j]);
    }
    for (int left = (whole ? 2 : 1) + static_cast<int>(4 * draws.next()); left > 0; --left) {
      VectorXd direction = axis;
      if (whole) {
        whiten(factor_, direction);
        factor_.transpose().triangularView<Eigen::Upper>().solveInPlace(direction);
      } else {
        direction.array() /= variances_.array();
      }
      if (is_diagonal(mixture.structure)) {
        axis = variances_of(mixture, k).cwiseProduct(direction);
      } else {
        axis = covariance_of(mixture, k).lazyProduct(direction);
      }
      axis /= std::sqrt(axis.dot(direction));
    }
    return axis;
  }

 private:
  MatrixXd factor_;
  VectorXd variances_;
  bool whole_;
};

/// Shares component k's rows with the freed one: in halves side by side, or as a core and the rest.
void split(Mixture& mixture, int k, int freed, const VectorXd& axis, Draws& draws) {
  const bool halves = draws.next() < 0.55;
  const double share = halves ? 0.5 : 0.25;
  mixture.weights[freed] = share * mixture.weights[k];
  mixture.weights[k] *= 1 - share;
  const VectorXd shift = (halves ? 0.85 : 2 * draws.next()) * axis;
  mean_of(mixture, freed) = mean_of(mixture, k) + shift;
  if (halves) mean_of(mixture, k) -= shift;
  if (mixture.structure == Structure::kTied) return;
  if (halves) add_outer_product(covariance_of(mixture, k), mixture.structure, shift, -1);
  // With many columns, a core as narrow in each would hold no row.
  const double narrowing = halves ? 1 : std::pow(0.3, std::min(1.0, 3.0 / mixture.columns));
  covariance_of(mixture, freed) = narrowing * covariance_of(mixture, k);
}

/// Draws the covariances towards their average. In many columns a component fits its own rows so
/// well that none ever leaves, and this lets them.
void soften(Mixture& mixture, double share) {
  const MatrixXd pooled = pooled_covariance(mixture);
  for (int k = 0; k < mixture.components; ++k) {
    covariance_of(mixture, k) += share * (pooled - covariance_of(mixture, k));
  }
}

/// With gaps and few rows for each parameter, a sample's best covariances are nearly singular,
/// which EM is slow to undo.
void thicken(Mixture& mixture, const Summary& sample) {
  constexpr double kMost = 0.3;
  const double observed = observed_share(sample);
  for (int k = 0; k < mixture.covariance_count(); ++k) {
    const double share = mixture.covariance_count() == 1 ? 1 : mixture.weights[k];
    const double pairs = share * static_cast<double>(sample.usable_rows) * observed * observed;
    if (pairs > 2.0 * mixture.columns * mixture.columns) continue;
    variances_of(mixture, k) *= 1 + std::min(kMost, 4 * (1 - observed) * mixture.columns / pairs);
  }
}

/// Makes component k cover the table's range.
void spread_out(Mixture& mixture, int k, const Summary& summary, const Floors& floors) {
  covariance_of(mixture, k).setZero();
  for (int j = 0; j < mixture.columns; ++j) {
    const ColumnSummary& column = summary.columns[j];
    if (column.weight > 0) mixture.mean(k)[j] = (column.minimum + column.maximum) / 2;
    const double reach = std::max(0.0, column.maximum - column.minimum) / 2;
    variances_of(mixture, k)[j] = reach * reach + floors.spread(j);
  }
}

/// A tied component cannot widen, so it goes to where the larger table reaches past the sample.
void send_out(Mixture& mixture, int k, const Summary& sample, const Summary& larger) {
  constexpr double kWellPast = 0.3;  // of the sample's range
  for (int j = 0; j < mixture.columns; ++j) {
    const ColumnSummary& narrow = sample.columns[j];
    const ColumnSummary& wide = larger.columns[j];
    if (narrow.weight == 0 || wide.weight == 0) continue;
    const double above = wide.maximum - narrow.maximum;
    const double below = narrow.minimum - wide.minimum;
    const bool past = std::max(above, below) > kWellPast * (narrow.maximum - narrow.minimum);
    const double end = above > below ? wide.maximum : wide.minimum;
    mixture.mean(k)[j] = past ? end : wide.mean;
  }
}

void normalise_weights(Mixture& mixture) {
  auto weights = VectorXd::Map(mixture.weights.data(), mixture.components);
  weights /= weights.sum();
}

}  // namespace

std::vector<Start> rearrange(const Mixture& mixture, int first, int count, const Summary& summary,
                             const Setting& setting) {
  const auto [neighbours, spare, loose] = Survey(mixture, summary, setting);
  const Yardstick yardstick(mixture);

  std::vector<Start> starts;
  for (int number = first; number < first + count; ++number) {
    Draws draws(setting.options.seed, number);
    Mixture& moved = starts.emplace_back(mixture).mixture;
    if (number == first && mixture.covariance_count() > 1 && (count > 1 || draws.next() < 0.5)) {
      soften(moved, std::sqrt(draws.next()));
      continue;
    }
    const int freed = draws.pick(spare);
    const int drawn = draws.pick(loose);
    const int divided = drawn == freed ? neighbours[freed] : drawn;
    merge(moved, freed, neighbours[freed]);
    split(moved, divided, freed, yardstick.long_axis(moved, divided, draws), draws);
    setting.floors.impose(moved, setting.workers);
    setting.labelling.align(moved, setting.floors);
  }
  return starts;
}

Start grow(const Mixture& mixture, int extra, int number, const Summary& summary,
           const Setting& setting) {
  std::vector<int> left = Survey(mixture, summary, setting).loose;
  std::vector<int> sources(mixture.components);
  std::iota(sources.begin(), sources.end(), 0);
  Draws draws(setting.options.seed, number);
  for (int i = 0; i < extra; ++i) std::erase(left, sources.emplace_back(draws.pick(left)));
  Start start{select(mixture, sources)};
  const Yardstick yardstick(mixture);
  for (int k = mixture.components; k < start.mixture.components; ++k) {
    split(start.mixture, sources[k], k, yardstick.long_axis(mixture, sources[k], draws), draws);
  }
  setting.floors.impose(start.mixture, setting.workers);
  return start;
}

Start shrink(Mixture mixture, const Summary& summary, const Setting& setting) {
  Earlier earlier;
  while (mixture.components > setting.options.components) {
    const Survey survey(mixture, summary, setting, earlier);
    std::vector<int> kept = survey.spare;
    std::vector<bool> changed(mixture.components);
    // A merge makes the survey stale, so each serves for half of those to come.
    const int surplus = mixture.components - setting.options.components;
    for (const int k : std::span(survey.spare).first(ceil_div(surplus, 2))) {
      const int into = survey.neighbours[k];
      if (changed[k] || changed[into]) continue;
      merge(mixture, k, into);
      changed[k] = changed[into] = true;
      std::erase(kept, k);
    }
    std::vector<int> places(mixture.components);
    for (int at = 0; at < std::ssize(kept); ++at) places[kept[at]] = at;
    earlier = {};
    for (const int k : kept) {
      const int other = survey.neighbours[k];
      earlier.neighbours.push_back(changed[k] || changed[other] ? -1 : places[other]);
      if (changed[k]) earlier.changed.push_back(places[k]);
    }
    mixture = select(mixture, kept);
  }
  setting.floors.impose(mixture, setting.workers);
  setting.labelling.align(mixture, setting.floors);
  return {std::move(mixture)};
}

Start carry_over(Mixture mixture, const Summary& sample, const Setting& setting) {
  const Floors& floors = setting.floors;
  const Diagnosis diagnosis = diagnose_closely(mixture, sample, floors, setting.workers);
  VectorXd variances = diagonal_of(pooled_covariance(mixture));
  for (int j = 0; j < mixture.columns; ++j) {
    if (floors.pinned(mixture, j)) variances[j] = floors.spread(j);
  }
  const bool all = !diagnosis.constant_columns.empty() || !diagnosis.collinear_columns.empty();
  for (int k = 0; k < mixture.components; ++k) {
    if (!all && diagnosis.components[k] == Health::kSound) continue;
    if (k < mixture.covariance_count()) variances_of(mixture, k) += 0.1 * variances;
    mixture.weights[k] = std::max(mixture.weights[k], 1 / row_count(sample));
  }
  normalise_weights(mixture);
  if (!is_diagonal(mixture.structure)) thicken(mixture, sample);
  floors.impose(mixture, setting.workers);
  if (setting.options.start) mixture.restore(setting.options.fixed, setting.options.start->mixture);
  return {std::move(mixture)};
}

Start cast_wide(const Mixture& mixture, const Summary& sample, const Summary& larger,
                const Setting& setting) {
  const Survey survey(mixture, sample, setting);
  Start start = carry_over(mixture, sample, setting);
  Mixture& cast = start.mixture;
  const int freed = survey.spare.front();
  merge(cast, freed, survey.neighbours[freed]);
  cast.weights[freed] = 1 / row_count(sample);
  if (cast.structure == Structure::kTied) {
    send_out(cast, freed, sample, larger);
  } else {
    spread_out(cast, freed, larger, setting.floors);
  }
  normalise_weights(cast);
  setting.floors.impose(cast, setting.workers);
  return start;
}

}  // namespace gpuem
