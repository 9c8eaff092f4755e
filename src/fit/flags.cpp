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

Flag collapse_flag(const Mixture& mixture, int k, const Summary& summary, const Floors& floors) {
  const auto rows = std::llround(mixture.weights[k] * row_count(summary));
  const std::string opening = message("component ", Index{k}, " collapsed: ");
  const char* const closing =
      "; its covariance is held at a floor, which inflates the "
      "log-likelihood. Try fewer components or a ridge";
  if (rows <= mixture.columns) {
    return {Kind::kCollapsed,
            message(opening, "it has ", rows, rows == 1 ? " row" : " rows", " and needs at least ",
                    mixture.columns + 1, closing),
            k};
  }
  for (int j = 0; j < mixture.columns; ++j) {
    if (floors.pinned(mixture, k, j) && summary.columns[j].minimum < summary.columns[j].maximum) {
      return {Kind::kCollapsed,
              message(opening, "its ", rows, " rows have next to no spread in column ",
                      ColumnIndex{j}, closing),
              k, j};
    }
  }
  return {Kind::kCollapsed,
          message(opening, "the observed values of its ", rows, " rows lie in a plane", closing),
          k};
}

/// With too few rows for K covariances, components can stay clear of the floors only by sharing.
void flag_shortage(const Mixture& mixture, const Summary& summary, std::vector<Flag>& flags) {
  const int64_t needed = mixture.components * int64_t{mixture.columns + 1};
  if (mixture.structure != Structure::kFull || row_count(summary) >= needed) return;
  const auto k = std::ranges::min_element(mixture.weights) - mixture.weights.begin();
  flags.push_back({Kind::kStarved,
                   message("component ", Index{k}, " has too few rows: ", mixture.components,
                           " components need at least ", needed, " in all"),
                   static_cast<int>(k)});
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
  flags.reserve(diagnosis.constant_columns.size());
  for (const int j : diagnosis.constant_columns) {
    flags.push_back(
        {Kind::kConstantColumn,
         message("column ", ColumnIndex{j}, " is constant, so the data gives it no variance, ",
                 "and its share of the log-likelihood is arbitrary"),
         -1, j});
  }
  for (const auto [column, on] : diagnosis.collinear_columns) {
    flags.push_back(
        {Kind::kCollinear,
         message("column ", ColumnIndex{column}, " is, where observed, a linear function of ",
                 "others, chiefly column ", ColumnIndex{on}, "; the covariances are held at ",
                 "a floor, which inflates the log-likelihood"),
         -1, column, on});
  }
  for (int k = 0; k < mixture.components; ++k) {
    if (diagnosis.components[k] == Health::kCollapsed) {
      flags.push_back(collapse_flag(mixture, k, summary, floors));
    } else if (diagnosis.components[k] == Health::kStarved) {
      flags.push_back({Kind::kStarved,
                       message("component ", Index{k}, " has next to no rows (its weight is ",
                               mixture.weights[k], "), so its mean and covariance mean nothing"),
                       k});
    }
  }
  return flags;
}

std::vector<Flag> fit_flags(const Fit& fit, const Summary& summary, const Floors& floors,
                            Workers workers) {
  std::vector<Flag> flags = health_flags(fit.model.mixture, summary, floors, workers);
  if (flags.empty()) flag_shortage(fit.model.mixture, summary, flags);
  flag_unidentified(summary, flags);
  if (fit.stop != Stop::kConverged) {
    const char* cause = fit.stop == Stop::kCancelled ? "was cancelled" : "reached its limit";
    flags.push_back({Kind::kNotConverged, message("the fit did not converge: it ", cause, " after ",
                                                  fit.iterations, " iterations")});
  }
  return flags;
}

}  // namespace gpuem
