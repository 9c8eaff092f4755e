// Fits a mixture again to bootstrap replicates of its rows, many to a pass.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fit/climb.hpp"
#include "inference/matching.hpp"

namespace gpuem {

/// What the replicates so far gave.
struct Refits {
  [[nodiscard]] int64_t failures() const { return collapsed + starved + unconverged; }

  /// Refuses to go on with so few successes, and says why the others failed.
  [[noreturn]] void refuse(int64_t needed) const;

  std::vector<Mixture> mixtures;  // in the order of their replicates
  int64_t collapsed = 0;
  int64_t starved = 0;
  int64_t unconverged = 0;
  bool cancelled = false;
};

class Refitter {
 public:
  /// The references must outlive this.
  Refitter(const Rows& rows, const Mixture& original, const FitOptions& options, Context& context);

  /// Adds the next `count` replicates to `refits`. If cancelled, it adds only those before the
  /// first that is unfinished, since the quickest are no fair sample.
  void run(int64_t count, Refits& refits);

  /// The options' labels, checked and beside the rows.
  [[nodiscard]] const KnownLabels& known() const { return labelling_.known(); }

 private:
  enum class Verdict : std::uint8_t { kRunning, kSound, kCollapsed, kStarved, kUnconverged };

  struct Outcome {
    Verdict verdict = Verdict::kRunning;
    std::optional<Mixture> mixture;
  };

  /// A replicate that has a place in the passes.
  struct Lane {
    std::uint32_t replicate;
    std::unique_ptr<Climb> climb;
  };

  void admit(int64_t count);
  void run_pass();
  [[nodiscard]] Outcome judge(const Climb& climb, const Statistics& statistics, int model,
                              Workers workers) const;

  const Rows& rows_;
  const Mixture& original_;
  const FitOptions& options_;
  Context& context_;
  Floors floors_;
  Labelling labelling_;
  Matcher matcher_;
  std::vector<Scratch> scratch_;
  Workers workers_;
  Progress progress_;

  std::vector<Lane> lanes_;
  std::vector<Outcome> outcomes_;  // of every replicate that was admitted
  std::unique_ptr<Engine> engine_;
  std::vector<const Mixture*> trials_;  // one for each of the engine's models, as is the next
  std::vector<std::uint32_t> replicates_;
};

}  // namespace gpuem
