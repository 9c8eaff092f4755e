// Climbs that share passes over one table, of which the less promising are left behind.
#pragma once

#include <memory>
#include <vector>

#include "fit/climb.hpp"
#include "fit/setting.hpp"

namespace gpuem {

struct Entrant {
  std::unique_ptr<Climb> climb;
  int faults = 0;  // of its diagnosis
};

class Race {
 public:
  struct Rules {
    int finishers;        // how many are run to the end, unless they fall too far behind
    int round;            // passes between two rankings
    double tolerance;     // a climb within this has finished,
    int64_t iterations;   // as has one with this many in all,
    int64_t stay;         // or with this many in this race,
    double least_pace;    // or one that gains less than this a pass
    double spare_passes;  // once `passes` is past this, the race narrows to its leader
  };

  /// The rows are the setting's, or a sample of them.
  Race(const Rows& rows, Setting& setting) : rows_(rows), setting_(setting) {}

  void enter(Start start, int64_t iterations = 0);

  /// Runs rounds, each with the better half of the last, until the leader has finished or the fit
  /// is cancelled. Leaves the entrants ranked: by fewest faults, and then by log-likelihood.
  void run(const Rules& rules) { run_rounds(static_cast<int>(entrants_.size()), rules); }

  /// Runs the leader to the end, and the next if that costs it the lead.
  void run_leader(const Rules& rules) { run_rounds(1, rules); }

  /// The mixtures that these starts reach in this many passes. They do not enter the race, and may
  /// have another number of components.
  std::vector<Mixture> run_aside(std::vector<Start> starts, int passes);

  /// Keeps at most this many of the leading entrants.
  void keep(int count);

  [[nodiscard]] const std::vector<Entrant>& entrants() const { return entrants_; }
  [[nodiscard]] const Entrant& leader() const { return entrants_.front(); }

  /// Passes so far, each counted once for every model in it.
  [[nodiscard]] int64_t passes() const { return passes_; }

 private:
  std::vector<Entrant*> contenders(int width, const Rules& rules);
  [[nodiscard]] Entrant entrant(Start start, int64_t iterations) const;
  void run_rounds(int width, const Rules& rules);
  void run_round(std::vector<Entrant*> running, int passes, const Rules& rules);
  void run_pass(const std::vector<Entrant*>& running);
  void rank();
  [[nodiscard]] double best_loglik() const;

  const Rows& rows_;
  Setting& setting_;
  std::vector<Entrant> entrants_;
  std::unique_ptr<Engine> engine_;
  std::vector<const Mixture*> trials_;  // one for each of the engine's models
  int64_t passes_ = 0;
};

}  // namespace gpuem
