#include "fit/race.hpp"

#include <algorithm>
#include <cmath>

#include "fit/diagnosis.hpp"

namespace gpuem {
namespace {

constexpr int64_t kRecent = 5;

/// The average gain of its last few passes, of which there must be one.
double pace(const Climb& climb) {
  const std::vector<double>& trace = climb.trace();
  const int64_t passes = std::min(kRecent, std::ssize(trace) - 1);
  return (trace.back() - trace.end()[-1 - passes]) / static_cast<double>(passes);
}

bool finished(const Entrant& entrant, const Race::Rules& rules) {
  const Climb& climb = *entrant.climb;
  return climb.failed() || climb.within(rules.tolerance) ||
         std::ssize(climb.trace()) > rules.stay ||
         (std::ssize(climb.trace()) > kRecent && pace(climb) < rules.least_pace) ||
         (!climb.trace().empty() && climb.iterations() >= rules.iterations);
}

bool ahead(const Entrant& a, const Entrant& b) {
  return std::pair(a.faults, -a.climb->loglik()) < std::pair(b.faults, -b.climb->loglik());
}

/// Whether it would not catch the leader even if it kept its pace for a long time.
bool hopeless(const Entrant& entrant, const Entrant& leader) {
  constexpr double kLongTime = 100;
  const std::vector<double>& trace = entrant.climb->trace();
  if (std::ssize(trace) < 3) return false;
  if (entrant.faults > leader.faults) return std::ssize(trace) > kRecent;
  return trace.back() + kLongTime * pace(*entrant.climb) + 1 < leader.climb->loglik();
}

/// Whether the means and covariances differ by at most this many standard deviations.
bool same_normal(const Mixture& a, int i, const Mixture& b, int j, double closeness) {
  const auto first = covariance_of(a, i);
  const auto deviations = variances_of(a, i).array().sqrt();
  if (((mean_of(a, i) - mean_of(b, j)).array().abs() > closeness * deviations).any()) return false;
  if (is_diagonal(a.structure)) {
    return ((first - covariance_of(b, j)).array().abs() <= closeness * first.array()).all();
  }
  for (int c = 0; c < a.columns; ++c) {
    const auto gaps = (first.col(c) - covariance_of(b, j).col(c)).array().abs();
    if ((gaps > closeness * deviations[c] * deviations).any()) return false;
  }
  return true;
}

bool same_component(const Mixture& a, int i, const Mixture& b, int j) {
  constexpr double kClose = 0.05;
  return std::abs(a.weights[i] - b.weights[j]) <= kClose * a.weights[i] &&
         same_normal(a, i, b, j, kClose);
}

/// EM never parts two equal components, so the second is of no more use than a starved one. Beside
/// a wild value, all the other rows look alike and many starts end so.
void starve_twins(const Mixture& mixture, std::vector<Diagnosis::Health>& health) {
  constexpr double kEqual = 1e-3;
  for (int k = 1; k < mixture.components; ++k) {
    for (int other = 0; other < k && health[k] == Diagnosis::Health::kSound; ++other) {
      if (same_normal(mixture, k, mixture, other, kEqual)) health[k] = Diagnosis::Health::kStarved;
    }
  }
}

/// Whether two climbs are so close, but for the order of components, that one will do.
bool same_climb(const Climb& a, const Climb& b) {
  if (a.trace().empty() || b.trace().empty()) return false;
  const int components = a.best().components;
  for (int i = 0; i < components; ++i) {
    int j = 0;
    while (j < components && !same_component(a.best(), i, b.best(), j)) ++j;
    if (j == components) return false;
  }
  return true;
}

}  // namespace

Entrant Race::entrant(Start start, int64_t iterations) const {
  return {std::make_unique<Climb>(std::move(start), iterations, rows_.summary(), setting_.floors,
                                  setting_.options)};
}

void Race::enter(Start start, int64_t iterations) {
  entrants_.push_back(entrant(std::move(start), iterations));
}

std::vector<Mixture> Race::run_aside(std::vector<Start> starts, int passes) {
  std::vector<Entrant> aside;
  std::vector<Entrant*> running;
  aside.reserve(starts.size());
  running.reserve(starts.size());
  for (Start& start : starts) running.push_back(&aside.emplace_back(entrant(std::move(start), 0)));
  trials_.clear();  // the engine is for another shape
  for (int pass = 0; pass < passes && !aside.empty() && !setting_.progress.cancelled(); ++pass) {
    run_pass(running);
  }
  trials_.clear();
  std::vector<Mixture> reached;
  reached.reserve(aside.size());
  for (const Entrant& each : aside) reached.push_back(each.climb->best());
  return reached;
}

void Race::keep(int count) {
  if (std::ssize(entrants_) > count) entrants_.erase(entrants_.begin() + count, entrants_.end());
}

double Race::best_loglik() const {
  if (&rows_ != &setting_.rows) return NAN;
  return std::ranges::min_element(entrants_, ahead)->climb->loglik();
}

void Race::run_pass(const std::vector<Entrant*>& running) {
  const auto models = static_cast<int>(running.size());
  const Mixture& like = running.front()->climb->trial();
  if (models != std::ssize(trials_)) {
    engine_.reset();
    engine_ = rows_.engine({.shape = like.shape(models), .known = setting_.labelling.known()},
                           setting_.context);
    trials_.resize(models);
  }
  for (int i = 0; i < models; ++i) trials_[i] = &running[i]->climb->trial();
  engine_->start(trials_);
  const Statistics statistics = engine_->finish();
  setting_.workers.for_models(models, like, [&](int model, Workers workers) {
    running[model]->climb->advance(statistics, model, workers);
  });
  passes_ += models;
  setting_.progress.count_pass(best_loglik());
}

void Race::run_round(std::vector<Entrant*> running, int passes, const Rules& rules) {
  const std::vector<Entrant*> all = running;
  for (int pass = 0; pass < passes && !running.empty(); ++pass) {
    run_pass(running);
    if (setting_.progress.cancelled()) break;
    std::erase_if(running, [&](const Entrant* entrant) {
      // Faults are found only between rounds, so those of the last may be out of date.
      const bool behind = entrant != &leader() && entrant->faults <= leader().faults &&
                          hopeless(*entrant, leader());
      return behind || finished(*entrant, rules);
    });
  }
  if (entrants_.size() == 1) return;
  const Summary& summary = rows_.summary();
  const auto judge = [&](int i, Workers workers) {
    const Mixture& mixture = all[i]->climb->best();
    Diagnosis diagnosis = diagnose_closely(mixture, summary, setting_.floors, workers);
    starve_twins(mixture, diagnosis.components);
    all[i]->faults = all[i]->climb->failed() ? INT32_MAX : diagnosis.faults();
  };
  setting_.workers.for_models(std::ssize(all), all.front()->climb->best(), judge);
}

void Race::rank() {
  std::ranges::stable_sort(entrants_, ahead);
  for (auto kept = entrants_.begin(); kept != entrants_.end(); ++kept) {
    const auto copies = [&](const Entrant& other) {
      return same_climb(*kept->climb, *other.climb);
    };
    entrants_.erase(std::remove_if(kept + 1, entrants_.end(), copies), entrants_.end());
  }
}

std::vector<Entrant*> Race::contenders(int width, const Rules& rules) {
  std::vector<Entrant*> running;
  for (int i = 0; i < std::min<int64_t>(width, std::ssize(entrants_)); ++i) {
    Entrant& entrant = entrants_[i];
    if (finished(entrant, rules)) continue;
    if (i == 0 || !hopeless(entrant, leader())) running.push_back(&entrant);
  }
  return running;
}

void Race::run_rounds(int width, const Rules& rules) {
  while (!setting_.progress.cancelled()) {
    const std::vector<Entrant*> running = contenders(width, rules);
    if (running.empty()) return;
    run_round(running, entrants_.size() == 1 ? INT32_MAX : rules.round, rules);
    rank();
    const bool overspent = static_cast<double>(passes_) > rules.spare_passes;
    width = std::max(overspent ? 1 : rules.finishers, ceil_div(width, 2));
    // Those that stopped early look sound only until they too are run to the end.
    if (overspent) keep(std::max(width, rules.finishers));
  }
}

}  // namespace gpuem
