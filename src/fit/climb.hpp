// One start on its way up: it takes the statistics of a pass, and says what to try in the next.
#pragma once

#include <vector>

#include "fit/acceleration.hpp"
#include "fit/fit.hpp"
#include "fit/floors.hpp"
#include "fit/frame.hpp"
#include "fit/starts.hpp"
#include "fit/stopping.hpp"

namespace gpuem {

class Climb {
 public:
  /// The memory of one climb.
  static double bytes(Shape shape);

  /// `iterations` were spent on the start before, on other rows. The references must outlive this.
  Climb(Start start, int64_t iterations, const Summary& summary, const Floors& floors,
        const FitOptions& options);

  /// The mixture for the next pass.
  [[nodiscard]] const Mixture& trial() const { return trial_; }

  /// Takes the statistics of `trial`, which was model number `model` of its pass.
  void advance(const Statistics& statistics, int model, Workers workers);

  /// The highest mixture so far and its log-likelihood, which is -infinity before any pass.
  [[nodiscard]] const Mixture& best() const { return best_; }
  [[nodiscard]] double loglik() const { return loglik_; }

  [[nodiscard]] int64_t iterations() const { return iterations_; }
  [[nodiscard]] const std::vector<double>& trace() const { return trace_; }

  /// Whether less than `tolerance` is left to gain. Never with a tolerance of 0.
  [[nodiscard]] bool within(double tolerance) const;

  /// Whether its passes keep giving statistics that are not finite.
  [[nodiscard]] bool failed() const;

 private:
  static constexpr double kFirstRadius = 0.5;

  void warm_up(const Statistics& statistics, int model, Workers workers);
  void take_em_step(const Statistics& statistics, int model, Mixture& image, Workers workers);
  [[nodiscard]] double rounding() const;
  [[nodiscard]] bool trial_is_higher(double loglik, Workers workers) const;
  double learn_from_trial(Workers workers);
  void accept_trial(double loglik);
  void refuse_trial(Workers workers);
  void retreat(Workers workers);
  void choose_trial(Workers workers);

  const Summary& summary_;
  const Floors& floors_;
  const FitOptions& options_;
  WarmUp warm_up_;

  Mixture best_;
  Mixture image_;  // the EM step from the best
  Frame frame_;
  Mixture trial_;
  Mixture trial_image_;
  Frame trial_frame_;

  Eigen::VectorXd step_;          // from the best to the trial
  double length_ = 1;             // of the step, as a share of the one proposed
  double radius_ = kFirstRadius;  // the reach that a step may have
  bool extrapolated_ = false;
  int refusals_ = 0;  // in a row
  int failures_ = 0;  // EM steps in a row whose statistics were not finite
  Accelerator accelerator_;
  Outlook outlook_;

  double loglik_ = -HUGE_VAL;
  int64_t iterations_;
  std::vector<double> trace_;
};

}  // namespace gpuem
