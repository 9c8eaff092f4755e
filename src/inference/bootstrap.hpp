// Standard errors and percentiles of a mixture's parameters, from its refits.
#pragma once

#include "inference/refitter.hpp"

namespace gpuem {

class Bootstrap {
 public:
  static constexpr int64_t kLeastRefits = 2;

  /// Refuses to end with fewer refits than that, unless it is cancelled.
  Bootstrap(const Rows& rows, const Mixture& original, int64_t replicates,
            const FitOptions& options, Context& context);

  [[nodiscard]] const Refits& refits() const { return refits_; }
  [[nodiscard]] Shape shape() const { return shape_; }

  /// These give a number in the place of each parameter.
  [[nodiscard]] Mixture standard_errors(Team& team) const;
  [[nodiscard]] Mixture quantiles(double probability, Team& team) const;

 private:
  template <class Statistic>
  Mixture summarise(const Statistic& statistic, Team& team) const;
  void set_unidentified(Mixture& mixture, double value) const;

  Shape shape_;
  Refits refits_;
  Summary summary_;
  bool estimates_pairs_;  // whether any covariance of two columns is a free parameter
};

}  // namespace gpuem
