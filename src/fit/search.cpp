#include "fit/search.hpp"

#include <algorithm>

#include "error.hpp"
#include "fit/moves.hpp"
#include "fit/plan.hpp"
#include "fit/race.hpp"

namespace gpuem {
namespace {

// Climbs are compared once they are within this of their tops, by the usual cautious estimate.
constexpr double kRoughly = 10;
constexpr int kRoundOfStarts = 12;
constexpr int kRoundOfFinalists = 5;
constexpr int kFinishers = 3;
constexpr int64_t kLongestStayOnSample = 150;

/// The passes on all rows after which a finalist first meets moves.
constexpr int64_t kLongClimb = 40;

/// Fitting a sample's chance features gains about half a unit for each parameter. A climb that
/// gains much less in a pass is doing only that, which the next stage would have to undo.
double overfitting_pace(const Summary& sample, const FitOptions& options) {
  constexpr double kShare = 0.003;
  return kShare * static_cast<double>(Frame::size(options.shape(sample))) * sample.weight /
         static_cast<double>(sample.usable_rows);
}

/// A race, and the sample that it runs on, if any.
struct Stage {
  Stage(const Plan::Stage& plan, Setting& setting)
      : sample(draw_sample(plan.stride, setting)),
        rows(sample ? *sample : setting.rows),
        race(rows, setting),
        rules{.finishers = kFinishers,
              .round = 0,
              .tolerance = std::max(kRoughly, setting.options.tolerance),
              .iterations = setting.options.max_iterations / (sample ? 2 : 1),
              .stay = sample ? kLongestStayOnSample : INT64_MAX,
              .least_pace = sample ? overfitting_pace(rows.summary(), setting.options) : -HUGE_VAL,
              .spare_passes = plan.passes} {}

  /// Null if all rows are wanted, or if the sample happens to miss most of the usable ones.
  static std::unique_ptr<Rows> draw_sample(int64_t stride, Setting& setting) {
    if (stride == 1) return nullptr;
    const Summary& all = setting.rows.summary();
    auto sample =
        setting.rows.sample({all.rows / stride, stride, setting.options.seed}, setting.context);
    return 2 * stride * sample->summary().usable_rows < all.usable_rows ? nullptr
                                                                        : std::move(sample);
  }

  void run(int round) {
    rules.round = round;
    race.run(rules);
  }

  std::unique_ptr<Rows> sample;
  const Rows& rows;
  Race race;
  Race::Rules rules;
  int moves = 0;  // so far
};

/// Returns how many were tried.
int run_starts(Stage& stage, const Plan& plan, Setting& setting) {
  int tried = 0;
  while (tried < plan.starts && !setting.progress.cancelled()) {
    const int count = std::min(plan.most_at_once, plan.starts - tried);
    stage.race.keep(plan.reserves);
    for (Start& start : draw_starts(stage.rows, tried, count, setting)) {
      stage.race.enter(std::move(start));
    }
    stage.run(kRoundOfStarts);
    tried += count;
  }
  return tried;
}

/// Starts from the leader that were fitted for a while with more components than K.
std::vector<Start> regrow(Stage& stage, int first, int count, Setting& setting) {
  const Mixture& leader = stage.race.leader().climb->best();
  const Summary& summary = stage.rows.summary();
  std::vector<Start> grown;
  grown.reserve(count);
  for (int number = first; number < first + count; ++number) {
    grown.push_back(grow(leader, ceil_div(leader.components, 2), number, summary, setting));
  }
  std::vector<Start> starts;
  for (Mixture& mixture : stage.race.run_aside(std::move(grown), kRoundOfStarts)) {
    starts.push_back(shrink(std::move(mixture), summary, setting));
  }
  return starts;
}

/// Whether moves from the leader are of use. One that is at the iteration limit would pass it.
bool can_move(const Stage& stage, const Setting& setting) {
  const Climb& leader = *stage.race.leader().climb;
  return !setting.progress.cancelled() && leader.iterations() < stage.rules.iterations &&
         !leader.trace().empty();
}

/// Races the leader against `count` moves from it. Returns whether that brought a gain.
bool run_generation(Stage& stage, int count, int regrown, Setting& setting) {
  // On a sample, a move that only goes on overfitting is no gain.
  const double improvement = std::max(0.1, 20 * stage.rules.least_pace);
  Race& race = stage.race;
  const Climb& leader = *race.leader().climb;
  const int faults = race.leader().faults;
  const double loglik = leader.loglik();
  const int64_t on_samples = leader.iterations() + 1 - std::ssize(leader.trace());
  for (Start& start : regrow(stage, stage.moves, regrown, setting)) {
    race.enter(std::move(start), on_samples);
  }
  for (Start& start : rearrange(leader.best(), stage.moves + regrown, count - regrown,
                                stage.rows.summary(), setting)) {
    race.enter(std::move(start), on_samples);
  }
  stage.moves += count;
  stage.run(kRoundOfStarts);
  return race.leader().faults < faults || race.leader().climb->loglik() > loglik + improvement;
}

void run_moves(Stage& stage, const Plan::Stage& plan, int reserves, Setting& setting) {
  constexpr double kOverrun = 4;
  for (int failures = 0; failures < plan.patience && can_move(stage, setting);) {
    // A poor optimum is also slow to reach on all rows, so moves that pay may overrun the budget.
    const double allowed = failures == 0 ? kOverrun * plan.passes : plan.passes;
    if (stage.moves > 0 && static_cast<double>(stage.race.passes()) > allowed) return;
    stage.race.keep(reserves);
    failures = run_generation(stage, plan.moves, plan.regrown, setting) ? 0 : failures + 1;
  }
}

/// A climb that drags on often has two components on one cluster, which a sample could not show.
/// So it meets moves on all rows, at intervals that double.
void run_with_moves(Stage& stage, const Plan& plan, Setting& setting) {
  const int count = std::min(2, plan.most_at_once);
  Race::Rules& rules = stage.rules;
  const auto drags_on = [&] {
    const Climb& leader = *stage.race.leader().climb;
    return std::ssize(leader.trace()) > rules.stay && !leader.within(rules.tolerance);
  };
  rules.stay = kLongClimb;
  stage.run(kRoundOfFinalists);
  rules.finishers = 1;
  while (can_move(stage, setting) && drags_on()) {
    stage.race.keep(1);
    rules.stay *= 2;
    run_generation(stage, count, setting.options.components > 2 ? count / 2 : 0, setting);
  }
  rules.stay = INT64_MAX;
}

/// Whether the larger table has values far beyond those of the sample.
bool reaches_past(const Summary& larger, const Summary& sample) {
  const auto covered = [](const ColumnSummary& wide, const ColumnSummary& narrow) {
    return wide.maximum - wide.minimum <= 1.6 * (narrow.maximum - narrow.minimum);
  };
  return !std::ranges::equal(larger.columns, sample.columns, covered);
}

/// Enters the leaders of the stage before. What collapsed there may be a rare cluster, so the
/// highest climb goes too, whatever its faults.
void promote(const Stage& from, Stage& to, int count, bool rearranges, const Setting& setting) {
  const std::vector<Entrant>& ranked = from.race.entrants();
  const auto highest = std::ranges::max_element(
      ranked, {}, [](const Entrant& entrant) { return entrant.climb->loglik(); });
  for (auto entrant = ranked.begin(); entrant != ranked.end(); ++entrant) {
    if (entrant - ranked.begin() >= count && entrant != highest) continue;
    to.race.enter(carry_over(entrant->climb->best(), from.rows.summary(), setting),
                  entrant->climb->iterations());
  }
  if (rearranges && reaches_past(to.rows.summary(), from.rows.summary())) {
    const Climb& leader = *from.race.leader().climb;
    to.race.enter(cast_wide(leader.best(), from.rows.summary(), to.rows.summary(), setting),
                  leader.iterations());
  }
}

Fit fit_of(const Climb& climb, Stop stop) {
  // Built apart, because GCC 12 destroys a nested aggregate twice if a later member throws.
  Model model{climb.best()};
  return {std::move(model), climb.loglik(), climb.iterations(), stop, 0, climb.trace()};
}

/// The best mixture of a cancelled search, which may not have seen all rows yet.
Fit cancelled_fit(const Climb& climb, bool on_all_rows, Setting& setting) {
  Fit fit = fit_of(climb, Stop::kCancelled);
  if (on_all_rows && !fit.trace.empty()) return fit;
  const Job job{
      .shape = climb.best().shape(), .moments = false, .known = setting.labelling.known()};
  const auto engine = setting.rows.engine(job, setting.context);
  fit.loglik = engine->run(climb.best()).loglik(0);
  fit.trace = {fit.loglik};
  return fit;
}

Fit finish(Stage& stage, Setting& setting) {
  stage.rules.finishers = 1;
  stage.rules.tolerance = setting.options.tolerance;
  stage.race.run_leader(stage.rules);
  const Climb& climb = *stage.race.leader().climb;
  if (setting.progress.cancelled()) return cancelled_fit(climb, !stage.sample, setting);
  if (climb.trace().empty()) {
    fail(Failure::kNotFinite, "the log-likelihood overflowed: the start is too far from the data, ",
         "or the row weights are too large");
  }
  const Stop stop = climb.within(stage.rules.tolerance) ? Stop::kConverged : Stop::kIterationLimit;
  return fit_of(climb, stop);
}

}  // namespace

Fit search(Setting& setting) {
  const Plan plan(setting.rows.summary(), setting.options,
                  static_cast<bool>(setting.labelling.known()));
  auto stage = std::make_unique<Stage>(plan.stages.front(), setting);
  const int starts = run_starts(*stage, plan, setting);
  run_moves(*stage, plan.stages.front(), plan.reserves, setting);
  const bool moves = plan.stages.front().moves > 0;
  for (auto next = plan.stages.begin() + 1; stage->sample && !setting.progress.cancelled();
       ++next) {
    auto larger = std::make_unique<Stage>(*next, setting);
    promote(*stage, *larger, next->entrants, moves, setting);
    stage = std::move(larger);
    if (!stage->sample && moves && next->moves == 0) {
      run_with_moves(*stage, plan, setting);
    } else {
      stage->run(kRoundOfFinalists);
      run_moves(*stage, *next, plan.reserves, setting);
    }
  }
  Fit fit = finish(*stage, setting);
  fit.starts = starts;
  return fit;
}

}  // namespace gpuem
