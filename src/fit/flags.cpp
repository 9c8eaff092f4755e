#include "fit/flags.hpp"

#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "fit/diagnosis.hpp"

namespace gpuem {
namespace {

using Health = Diagnosis::Health;
using Kind = Flag::Kind;

// There may be millions of such pairs.
constexpr int kMostPairs = 100;

const char* const kHeld =
    " held at a floor, which inflates the log-likelihood. Try fewer components or a ridge";

/// A column that varies, but hardly within component k; or -1.
int pinned_column(const Mixture& mixture, int k, const Summary& summary, const Floors& floors) {
  for (int j = 0; j < mixture.columns; ++j) {
    if (floors.pinned(mixture, k, j) && !summary.columns[j].constant()) return j;
  }
  return -1;
}

Flag collapse_flag(const Mixture& mixture, int k, const Summary& summary, const Floors& floors) {
  const auto rows = std::llround(mixture.weights[k] * row_count(summary));
  Flag flag{Kind::kCollapsed, message("component ", Index{k}, " collapsed: "), k};
  if (rows < least_rows(mixture)) {
    flag.text += message("it has ", rows, rows == 1 ? " row" : " rows", " and needs at least ",
                         least_rows(mixture));
  } else if (mixture.structure == Structure::kSpherical) {
    flag.text += message("its ", rows, " rows have next to no spread");
  } else if (flag.column = pinned_column(mixture, k, summary, floors); flag.column >= 0) {
    flag.text +=
        message("its ", rows, " rows have next to no spread in column ", ColumnIndex{flag.column});
  } else {
    flag.text += message("the observed values of its ", rows, " rows lie in a plane");
  }
  flag.text += message("; its covariance is", kHeld);
  return flag;
}

Flag tied_collapse_flag(const Mixture& mixture, const Summary& summary, const Floors& floors) {
  Flag flag{Kind::kCollapsed, "the tied covariance collapsed: "};
  const int needed = mixture.components + mixture.columns;
  if (summary.usable_rows < needed) {
    flag.text +=
        message("there are ", summary.usable_rows, " rows, and it needs at least ", needed);
  } else if (flag.column = pinned_column(mixture, 0, summary, floors); flag.column >= 0) {
    flag.text += message("no component has any spread in column ", ColumnIndex{flag.column});
  } else {
    flag.text += "the observed values of the components lie in parallel planes";
  }
  flag.text += message("; it is", kHeld);
  return flag;
}

/// With too few rows for K covariances, components can stay clear of the floors only by sharing.
void flag_shortage(const Mixture& mixture, const Summary& summary, std::vector<Flag>& flags) {
  const int64_t needed = mixture.components * int64_t{least_rows(mixture)} +
                         (mixture.structure == Structure::kTied ? mixture.columns : 0);
  if (row_count(summary) >= static_cast<double>(needed)) return;
  const auto k = std::ranges::min_element(mixture.weights) - mixture.weights.begin();
  flags.push_back({Kind::kStarved,
                   message("component ", Index{k}, " has too few rows: ", mixture.components,
                           " components need at least ", needed, " in all"),
                   static_cast<int>(k)});
}

/// The mixture with each component's share of the rows for its weight.
Mixture with_shares(const Mixture& mixture, const Setting& setting) {
  const auto engine = setting.rows.engine(
      {.shape = mixture.shape(), .known = setting.labelling.known()}, setting.context);
  Mixture shared = mixture;
  maximise(engine->run(mixture), 0, mixture, shared, setting.context.team,
           {.means = true, .covariances = true});
  return shared;
}

void flag_unidentified(const Summary& summary, std::vector<Flag>& flags) {
  int64_t pairs = 0;
  for (int a = 0; a < summary.dimension(); ++a) {
    for (int b = a + 1; b < summary.dimension(); ++b) {
      if (summary.observed_together(a, b) || ++pairs > kMostPairs) continue;
      flags.push_back({Kind::kUnidentified,
                       message("columns ", ColumnIndex{a}, " and ", ColumnIndex{b},
                               " are never observed together, so their covariance is not "
                               "identified and has no finite standard error"),
                       -1, a, b});
    }
  }
  if (pairs > kMostPairs) {
    flags.back().text += message("; the same holds for ", pairs - kMostPairs, " later pairs");
  }
}

}  // namespace

std::vector<Flag> health_flags(const Mixture& mixture, const Summary& summary, const Floors& floors,
                               Workers workers) {
  const Diagnosis diagnosis = diagnose(mixture, summary, floors, workers);
  std::vector<Flag> flags;
  flags.reserve(diagnosis.constant_columns.size() + diagnosis.collinear_columns.size());
  const char* const effect =
      mixture.structure == Structure::kSpherical
          ? ", which makes spherical variances too small for any other"
          : ", so the data gives it no variance, and its share of the log-likelihood is arbitrary";
  for (const int j : diagnosis.constant_columns) {
    flags.push_back(
        {Kind::kConstantColumn, message("column ", ColumnIndex{j}, " is constant", effect), -1, j});
  }
  for (const auto [column, on] : diagnosis.collinear_columns) {
    flags.push_back(
        {Kind::kCollinear,
         message("column ", ColumnIndex{column}, " is, where observed, a linear function of ",
                 "others, chiefly column ", ColumnIndex{on}, "; the covariances are held at ",
                 "a floor, which inflates the log-likelihood"),
         -1, column, on});
  }
  const bool tied = mixture.structure == Structure::kTied;
  if (tied && std::ranges::count(diagnosis.components, Health::kCollapsed) > 0) {
    flags.push_back(tied_collapse_flag(mixture, summary, floors));
  }
  for (int k = 0; k < mixture.components; ++k) {
    if (!tied && diagnosis.components[k] == Health::kCollapsed) {
      flags.push_back(collapse_flag(mixture, k, summary, floors));
    } else if (diagnosis.components[k] == Health::kStarved) {
      flags.push_back({Kind::kStarved,
                       message("component ", Index{k}, " has next to no rows (its share is ",
                               mixture.weights[k], "), so its mean and covariance mean nothing"),
                       k});
    }
  }
  return flags;
}

std::vector<Flag> fit_flags(const Fit& fit, const Setting& setting) {
  const Summary& summary = setting.rows.summary();
  const Mixture& mixture = fit.model.mixture;
  const Fixed fixed = setting.options.fixed;
  const auto flags_of = [&](const Mixture& judged) {
    return health_flags(judged, summary, setting.floors, setting.workers);
  };
  std::vector<Flag> flags =
      fixed.weights ? flags_of(with_shares(mixture, setting)) : flags_of(mixture);
  if (!fixed.covariances) {
    if (flags.empty() && !fixed.means) flag_shortage(mixture, summary, flags);
    if (!is_diagonal(mixture.structure)) flag_unidentified(summary, flags);
  }
  if (fit.stop != Stop::kConverged) {
    const char* cause = fit.stop == Stop::kCancelled ? "was cancelled" : "reached its limit";
    flags.push_back({Kind::kNotConverged, message("the fit did not converge: it ", cause, " after ",
                                                  fit.iterations, " iterations")});
  }
  return flags;
}

}  // namespace gpuem
