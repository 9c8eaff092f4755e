#include "fit/plain.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

namespace gpuem {
namespace {

constexpr int64_t kUsualTrace = 1 << 16;

bool clears_floors(const Mixture& mixture, const Setting& setting) {
  std::atomic<bool> clear = true;
  setting.workers.for_covariances(mixture, [&](int k, Scratch& scratch) {
    if (!setting.floors.clears(mixture, k, scratch)) clear = false;
  });
  return clear;
}

/// A pass with the result of an M-step. That is nearly always sound, so it is checked while the
/// pass runs, unless the one before was `degenerate`.
Statistics run_pass(Engine& engine, Mixture& mixture, bool& degenerate, const Setting& setting) {
  if (!degenerate) {
    const Mixture* const mixtures[] = {&mixture};
    engine.start(mixtures);
    const bool clear = clears_floors(mixture, setting);
    const Statistics statistics = engine.finish();
    if (clear) return statistics;
  }
  degenerate = setting.floors.impose(mixture, setting.workers);
  return engine.run(mixture);
}

}  // namespace

std::optional<Fit> run_plain_em(Mixture start, Setting& setting) {
  const FitOptions& options = setting.options;
  Mixture current = std::move(start);
  Mixture next = current;
  const auto engine = setting.rows.engine(
      {.shape = current.shape(), .known = setting.labelling.known()}, setting.context);
  std::vector<double> trace;
  trace.reserve(std::min(options.max_iterations, kUsualTrace) + 1);
  bool degenerate = false;
  for (Statistics statistics = engine->run(current);;) {
    if (!std::isfinite(statistics.loglik(0))) return std::nullopt;
    trace.push_back(statistics.loglik(0));
    setting.progress.count_pass(trace.back());
    if (std::ssize(trace) > options.max_iterations || setting.progress.cancelled()) break;
    maximise(statistics, 0, current, next, setting.workers.team, options.fixed);
    add_ridge(next, options.ridge);
    std::swap(current, next);
    statistics = run_pass(*engine, current, degenerate, setting);
  }
  return Fit{.model = {std::move(current)},
             .loglik = trace.back(),
             .iterations = std::ssize(trace) - 1,
             .stop = setting.progress.cancelled() ? Stop::kCancelled : Stop::kIterationLimit,
             .starts = 1,
             .trace = std::move(trace)};
}

}  // namespace gpuem
