#include "cpu/shared_route.hpp"

namespace gpuem::cpu {
namespace {

template <class T>
class SharedRoute final : public TileRoute<T> {
 public:
  SharedRoute(const Pass<T>& pass, MatrixWork& work)
      : pass_(pass),
        work_(work),
        components_(pass.method.normals().components),
        columns_(pass.job.shape.columns),
        most_observed_(largest([](const Group& group) { return group.gaps ? group.observed : 0; })),
        most_gaps_(largest([](const Group& group) { return group.gaps; })),
        marginals_(components_, most_observed_),
        conditionals_(int64_t{components_} * most_gaps_ * columns_),
        sums_(pass.job.moments ? int64_t{components_} * triangle(most_observed_ + 1) : 0),
        dense_work_((columns_ + 1) * kWorkStride<T>),
        negated_rows_(pass.job.outputs.completed ? most_observed_ * kRowStride : 0) {}

  void begin(const Visit& visit) override {
    visit_ = visit;
    order_ = pass_.layout.groups.pattern(*visit.group);
    observed_ = visit.group->observed;
    gaps_ = visit.group->gaps;
    if (gaps_ == 0) return;
    const Matrix factored = work_.factored();
    for (int k = 0; k < components_; ++k) {
      marginals_.set(k, visit.mixture->mean(k), visit.mixture->covariance(k), order_, observed_,
                     work_);
      for (int gap = 0; gap < gaps_; ++gap) {
        std::copy_n(&factored(observed_ + gap, observed_), columns_, conditional(k, gap));
      }
    }
    if (pass_.job.moments) std::fill_n(sums_.data(), components_ * sums_size(), 0.0);
  }

  void score(const Tile<T>& tile, double* log_densities) override {
    if (!pass_.scores()) return;
    for (int k = 0; k < components_; ++k) {
      tile.prefetch_next(observed_, k, components_);
      dense().whiten(centred(tile, k), normals().whitener(number(k)), normals().peak(number(k)),
                     log_densities + k * kRowStride, dense_work_.data());
    }
  }

  void accumulate(const Tile<T>& tile, const double* shares) override {
    double* sums = gaps_ == 0 ? visit_.moments : sums_.data();
    for (int k = 0; k < components_; ++k) {
      dense().scatter(centred(tile, k), shares + k * kRowStride, sums + k * sums_size(),
                      dense_work_.data());
    }
  }

  void condition(const Tile<T>& tile, int k, const Gaps& gaps) override {
    const double* mean = visit_.mixture->mean(k);
    const Matrix negated{negated_rows_.data(), kRowStride};
    for (int j = 0; j < observed_; ++j) {
      for (int row = 0; row < tile.rows; ++row) {
        negated(j, row) = mean[order_[j]] - tile.values[j * tile.stride + row];
      }
    }
    work_.multiply(negated_regression(k), negated, tile.rows, gaps.means);
    for (int gap = 0; gap < gaps_; ++gap) {
      const double centre = mean[order_[observed_ + gap]];
      for (int row = 0; row < tile.rows; ++row) gaps.means(gap, row) += centre;
      if (!gaps.with_variances()) continue;
      std::fill_n(&gaps.variances(gap, 0), tile.rows, std::max(0.0, conditional(k, gap)[gap]));
    }
  }

  Solved<T> solved(const Tile<T>& tile) override { return {.rows = centred(tile, 0)}; }

  void end() override {
    if (gaps_ == 0 || !pass_.job.moments) return;
    for (int k = 0; k < components_; ++k) {
      double* moments = visit_.moments + visit_.offset(k);
      const double* sums = &sums_[k * sums_size()];
      add_observed(sums, moments);
      add_gaps(k, sums[0], moments);
    }
  }

 private:
  template <class Size>
  [[nodiscard]] int largest(const Size& size) const {
    return static_cast<int>(pass_.layout.groups.largest(Route::kShared, size));
  }

  [[nodiscard]] const DenseKernels<T>& dense() const { return pass_.kernels.template dense<T>(); }
  [[nodiscard]] int64_t sums_size() const { return triangle(observed_ + 1); }

  // Complete rows use the factors that the whole pass shares.
  [[nodiscard]] const Normals<T>& normals() const {
    return gaps_ == 0 ? pass_.components.normals() : marginals_;
  }
  [[nodiscard]] int number(int k) const { return gaps_ == 0 ? visit_.component(k) : k; }

  [[nodiscard]] Centred<T> centred(const Tile<T>& tile, int k) const {
    return {tile.values, nullptr, tile.stride, observed_, tile.rows, normals().centre(number(k))};
  }

  /// A gap's conditional covariances with the gaps from itself on, then its negated regression.
  double* conditional(int k, int gap) {
    return &conditionals_[(int64_t{k} * gaps_ + gap) * columns_];
  }
  Factor negated_regression(int k) {
    return {conditional(k, 0) + gaps_, columns_, 1, gaps_, observed_};
  }

  /// Also leaves in the first square, for each observed column, its products and then its sum.
  void add_observed(const double* sums, double* moments) {
    const Matrix scatter = work_.square(0);
    moments[0] += *sums++;
    for (int i = 0; i < observed_; ++i) {
      double* line = moments + triangle(order_[i] + 1);
      line[0] += scatter(i, observed_) = *sums++;
      for (int j = 0; j <= i; ++j) line[order_[j] + 1] += scatter(i, j) = scatter(j, i) = *sums++;
    }
  }

  void add_gaps(int k, double mass, double* moments) {
    const Column* gaps = order_ + observed_;
    const Matrix negated = work_.square(1);
    const Matrix transposed = work_.square(0);
    const Matrix among_gaps = work_.square(2);
    work_.multiply(negated_regression(k), work_.square(0), observed_ + 1, negated);
    for (int gap = 0; gap < gaps_; ++gap) {
      moments[triangle(gaps[gap] + 1)] -= negated(gap, observed_);
      for (int j = 0; j < observed_; ++j) {
        moments[packed(gaps[gap] + 1, order_[j] + 1)] -= transposed(j, gap) = negated(gap, j);
      }
    }
    work_.multiply(negated_regression(k), transposed, gaps_, among_gaps);
    for (int gap = 0; gap < gaps_; ++gap) {
      double* line = moments + triangle(gaps[gap] + 1) + 1;
      for (int other = 0; other <= gap; ++other) {
        line[gaps[other]] += among_gaps(gap, other) + mass * conditional(k, other)[gap];
      }
    }
  }

  const Pass<T>& pass_;
  MatrixWork& work_;
  int components_;
  int columns_;
  int most_observed_;  // of a pattern with gaps
  int most_gaps_;
  Normals<T> marginals_;
  Buffer<double> conditionals_;
  Buffer<double> sums_;  // for each component, the moments of the observed columns
  Buffer<T> dense_work_;
  Buffer<double> negated_rows_;

  Visit visit_{};
  const Column* order_ = nullptr;
  int observed_ = 0;
  int gaps_ = 0;
};

}  // namespace

template <class T>
std::unique_ptr<TileRoute<T>> shared_route(const Pass<T>& pass, MatrixWork& work) {
  return std::make_unique<SharedRoute<T>>(pass, work);
}

template std::unique_ptr<TileRoute<float>> shared_route(const Pass<float>&, MatrixWork&);
template std::unique_ptr<TileRoute<double>> shared_route(const Pass<double>&, MatrixWork&);

}  // namespace gpuem::cpu
