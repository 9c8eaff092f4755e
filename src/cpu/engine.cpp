// A pass factors the components, then runs each task for each model into a slot of sums of its own.
// Slots are added to the totals in the order of their tasks, a wave at a time, so the result is the
// same however many slots and threads there are.
#include "cpu/engine.hpp"

#include <atomic>
#include <cmath>
#include <deque>

#include "cpu/costs.hpp"
#include "cpu/float_mode.hpp"
#include "cpu/observed_side.hpp"
#include "cpu/worker.hpp"

namespace gpuem::cpu {
namespace {

template <class T>
class HostEngine final : public Engine {
 public:
  HostEngine(const Layout<T>& layout, const Kernels& kernels, const Job& job, Team& team)
      : pass_{layout, kernels, job, {job.shape, layout.groups}},
        shape_(job.shape),
        team_(team),
        schedule_(plan_tasks<T>(layout.groups, shape_, job.outputs || job.assignment)),
        moments_size_(job.moments
                          ? int64_t{shape_.components} * Statistics{shape_, nullptr}.moments_size()
                          : 0),
        duals_size_(!diagonal() && layout.groups.take(Route::kObservedSide) ? moments_size_ : 0),
        slot_size_(round_up<int64_t>(moments_size_ + duals_size_ + 1, 8)),
        totals_(Statistics{shape_, nullptr}.size()),
        duals_(shape_.models * duals_size_),
        sound_(shape_.models) {
    const int64_t workers = count_workers();
    for (int64_t worker = 0; worker < workers; ++worker) workers_.emplace_back(pass_);
    // Long waves keep threads from waiting for one another, as far as memory allows.
    const int64_t depth = std::clamp<int64_t>((int64_t{1} << 20) / slot_size_, 1, 64);
    wave_ = std::min(all_tasks(), workers == 1 ? 1 : workers * depth);
    slots_.resize(wave_ * slot_size_);
  }

  void start(std::span<const Mixture* const> mixtures) override {
    const FloatMode mode(Denormals::kFlush);
    mixtures_ = mixtures;
    factor_components();
    for (int64_t first = 0; first < all_tasks(); first += wave_) {
      const int64_t count = std::min(wave_, all_tasks() - first);
      share_out(count, schedule_.cycles / schedule_.tasks(), [&](int64_t slot, Worker<T>& worker) {
        run_task(first + slot, &slots_[slot * slot_size_], worker);
      });
      merge_wave(first, count);
    }
    if (duals_size_ > 0) convert_duals();
  }

  Statistics finish() override { return {shape_, totals_.data()}; }

 private:
  [[nodiscard]] int64_t all_tasks() const { return shape_.models * schedule_.tasks(); }
  [[nodiscard]] bool diagonal() const { return is_diagonal(shape_.structure); }
  [[nodiscard]] double factoring_cycles() const {
    return diagonal() ? 30.0 * shape_.columns : pattern_cost(shape_.columns, 0);
  }

  /// No more than have work, or than fit a few gigabytes with their copies of the factors and sums.
  int64_t count_workers() {
    constexpr double kFewestCycles = 2e4;
    constexpr double kMostBytes = 8e9;
    const double cycles =
        shape_.models * schedule_.cycles + shape_.all_components() * factoring_cycles();
    const auto square = static_cast<double>(shape_.covariance_size());
    const double bytes = 8 * (shape_.components * (3 * square + 2 * kRowStride) + 3 * square);
    const double most = std::min(cycles / kFewestCycles, kMostBytes / bytes);
    return most < 2 ? 1 : static_cast<int64_t>(std::min<double>(most, team_.size()));
  }

  /// Calls `body(item, worker)` for each item, which takes about this many cycles.
  template <class Body>
  void share_out(int64_t items, double cycles, const Body& body) {
    if (items == 1 || workers_.size() == 1) {
      for (int64_t item = 0; item < items; ++item) body(item, workers_.front());
      return;
    }
    std::atomic<int64_t> next = 0;
    team_.run(std::min(items, std::ssize(workers_)), kOperationsPerCycle * cycles * items,
              [&](int64_t worker, int) {
                const FloatMode mode(Denormals::kFlush);
                for (int64_t item = next++; item < items; item = next++) {
                  body(item, workers_[worker]);
                }
              });
  }

  [[nodiscard]] const Mixture& mixture_of(int component) const {
    return *mixtures_[component / shape_.components];
  }

  void factor_components() {
    share_out(shape_.all_components(), factoring_cycles(), [&](int64_t item, Worker<T>& worker) {
      const auto component = static_cast<int>(item);
      pass_.components.set(component, mixture_of(component), worker.matrix_work());
    });
    sound_.assign(shape_.models, true);
    for (int component = 0; component < shape_.all_components(); ++component) {
      if (!pass_.components.sound(component)) sound_[component / shape_.components] = false;
    }
  }

  /// A slot holds the moments, the duals and the log-likelihood.
  void run_task(int64_t number, double* slot, Worker<T>& worker) {
    const auto model = static_cast<int>(number / schedule_.tasks());
    const int64_t task = number % schedule_.tasks();
    std::fill_n(slot, slot_size_, sound_[model] ? 0.0 : NAN);
    if (!sound_[model]) return;
    slot[moments_size_ + duals_size_] =
        worker.run(schedule_.cuts[task], schedule_.cuts[task + 1],
                   {nullptr, mixtures_[model], model, slot, slot + moments_size_});
  }

  void merge_wave(int64_t first, int64_t count) {
    constexpr int64_t kRun = 1024;
    const Statistics totals = finish();
    const auto merge = [&](int64_t from, int64_t length, double* to, int64_t model_stride) {
      for (int64_t number = first; number < first + count; ++number) {
        const double* sums = &slots_[(number - first) * slot_size_ + from];
        double* total = to + number / schedule_.tasks() * model_stride;
        if (number % schedule_.tasks() == 0) std::fill_n(total, length, 0.0);
        for (int64_t at = 0; at < length; ++at) total[at] += sums[at];
      }
    };
    merge(moments_size_ + duals_size_, 1, &totals.loglik(0), 1);
    share_out(ceil_div(moments_size_, kRun), kRun * count, [&](int64_t run, Worker<T>&) {
      const int64_t from = run * kRun;
      const int64_t length = std::min(kRun, moments_size_ - from);
      merge(from, length, totals.moments(0) + from, moments_size_);
      if (duals_size_ > 0) merge(moments_size_ + from, length, &duals_[from], duals_size_);
    });
  }

  void convert_duals() {
    const Statistics totals = finish();
    share_out(shape_.all_components(), 4 * factoring_cycles(),
              [&](int64_t item, Worker<T>& worker) {
                const auto component = static_cast<int>(item);
                add_duals(&duals_[item * totals.moments_size()],
                          mixture_of(component).covariance(component % shape_.components),
                          pass_.layout.groups.all_columns(), totals.moments(component),
                          worker.matrix_work());
              });
  }

  Pass<T> pass_;
  Shape shape_;
  Team& team_;
  Schedule schedule_;
  int64_t moments_size_;  // of one model, as is the next
  int64_t duals_size_;
  int64_t slot_size_;
  int64_t wave_ = 1;
  Buffer<double> totals_;
  Buffer<double> duals_;
  Buffer<double> slots_;
  std::vector<bool> sound_;  // whether all of a model's covariances are positive definite
  std::deque<Worker<T>> workers_;
  std::span<const Mixture* const> mixtures_;
};

}  // namespace

template <class T>
std::unique_ptr<Engine> make_engine(const Layout<T>& layout, const Kernels& kernels, const Job& job,
                                    Team& team) {
  return std::make_unique<HostEngine<T>>(layout, kernels, job, team);
}

template std::unique_ptr<Engine> make_engine(const Layout<float>&, const Kernels&, const Job&,
                                             Team&);
template std::unique_ptr<Engine> make_engine(const Layout<double>&, const Kernels&, const Job&,
                                             Team&);

}  // namespace gpuem::cpu
