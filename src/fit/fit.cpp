#include "fit/fit.hpp"

#include "error.hpp"
#include "fit/flags.hpp"
#include "fit/plain.hpp"
#include "fit/search.hpp"
#include "fit/starts.hpp"

namespace gpuem {
namespace {

Fit fit_without_flags(Setting& setting) {
  const FitOptions& options = setting.options;
  if (options.tolerance == 0 && !options.accelerate && options.start && options.start->has_means) {
    Start start = given_start(setting);
    if (auto fit = run_plain_em(std::move(start.mixture), setting)) return std::move(*fit);
  }
  if (options.start && options.start->mixture.structure != Structure::kFull) {
    fail(Failure::kShapeMismatch, "the covariances of the start must be K x D x D");
  }
  return search(setting);
}

}  // namespace

void check_enough(const Summary& summary, int components) {
  if (summary.usable_rows < components) {
    fail(Failure::kNotEnoughData, "K is ", components, ", but only ", summary.usable_rows,
         " rows have both an observed value and a positive weight");
  }
  for (int j = 0; j < summary.dimension(); ++j) {
    if (summary.columns[j].weight == 0) {
      fail(Failure::kNotEnoughData, "column ", ColumnIndex{j}, " is never observed");
    }
  }
}

std::vector<Flag> make_usable(Mixture& mixture, const Rows& rows, Context& context) {
  const Floors floors(rows);
  std::vector<Scratch> scratch(context.team.size());
  const Workers workers{context.team, scratch};
  floors.impose(mixture, workers);
  return health_flags(mixture, rows.summary(), floors, workers);
}

Fit fit(const Rows& rows, const FitOptions& options, Context& context) {
  check_enough(rows.summary(), options.components);
  const Floors floors(rows);
  std::vector<Scratch> scratch(context.team.size());
  Setting setting{rows, options, floors, context, {context.team, scratch}};
  Fit fit = fit_without_flags(setting);
  fit.model.flags = fit_flags(fit, rows.summary(), floors, setting.workers);
  return fit;
}

}  // namespace gpuem
