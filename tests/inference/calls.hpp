// The inference functions with owning handles and exceptions.
#pragma once

#include <functional>
#include <string_view>

#include "support/handles.hpp"

namespace test {

/// For K from `least` to `most`.
std::vector<gpuem_candidate> candidates(int64_t least, int64_t most,
                                        int32_t covariance = GPUEM_FULL);

struct Selection {
  std::vector<gpuem_candidate> table;
  int64_t chosen;
  Model best;
  gpuem_fit_report report;
};

Selection select(const Data& data, std::vector<gpuem_candidate> table,
                 int32_t criterion = GPUEM_BIC, const FitOptions& options = {}, Call call = Call());

class Bootstrap {
 public:
  Bootstrap(const Data& data, const Model& model, int64_t replicates,
            const FitOptions& options = {}, Call call = Call());

  [[nodiscard]] const gpuem_bootstrap* get() const { return handle_.get(); }
  [[nodiscard]] gpuem_bootstrap_info info() const;
  [[nodiscard]] Mixture errors() const;
  [[nodiscard]] Mixture quantile(double probability) const;
  [[nodiscard]] Mixture replicate(int64_t number) const;

 private:
  template <class Function, class... Arguments>
  Mixture read(Function function, Arguments... arguments) const;

  Mixture blank_;
  std::shared_ptr<gpuem_bootstrap> handle_;
};

std::vector<Matrix> impute_multiple(const Data& data, const Model& model, int64_t count,
                                    const FitOptions& options = {}, Call call = Call());

/// Options that cancel once this many passes have run. `passes` must outlive them.
FitOptions cancelling_after(int64_t& passes);

/// Checks that `attempt` throws a Failure of this status, whose message holds `cause`.
void check_refused(gpuem_status status, std::string_view cause,
                   const std::function<void()>& attempt);

}  // namespace test
