#include "cpu/pooling.hpp"

namespace gpuem::cpu {

template <class T>
Pooling<T>::Pooling(const Pass<T>& pass, MatrixWork& work)
    : pass_(pass),
      work_(work),
      components_(pass.job.shape.components),
      columns_(pass.job.shape.columns),
      tables_(3 * matrix_stride(components_) * columns_, 0.0),
      constants_(components_),
      pattern_sums_(components_ * pass.method.pooled_stride()),
      midpoints_(components_ * matrix_stride(columns_), 0.0),
      rows_((columns_ + 4) * kRowStride, 1.0) {
  int order = 0;
  for (const Group& group : pass.layout.groups.list) order = std::max(order, group.block_order());
  block_work_.resize(differences_work_size(order));
}

template <class T>
Matrix Pooling<T>::table(Table which, int first_row) {
  const int64_t stride = matrix_stride(components_);
  return {&tables_[(static_cast<int>(which) * columns_ + first_row) * stride], stride};
}

/// From the factors in the work, finds the slopes of the observed columns alone. Below the whitened
/// offsets of those columns, the shifts are what each component adds to the gaps' common mean.
template <class T>
void Pooling<T>::solve_pattern(const TiedFrame& frame, const Column* order, int observed) {
  const Matrix offsets = table(Table::kOffsets);
  const Matrix shifts = table(Table::kShifts);
  for (int j = 0; j < columns_; ++j) {
    const double* column = &frame.offsets[order[j]];
    for (int64_t k = 0; k < components_; ++k) offsets(j, k) = column[k * columns_];
  }
  const Matrix whitener{&work_.factored()(0, columns_), work_.factored().stride};
  work_.multiply({whitener.data, whitener.stride, 1, columns_, observed, Factor::Shape::kLower},
                 offsets, components_, shifts);
  work_.multiply({whitener.data, 1, whitener.stride, observed, observed, Factor::Shape::kUpper},
                 shifts, components_, table(Table::kSlopes));
  std::ranges::fill(constants_, 0.0);
  for (int j = 0; j < observed; ++j) {
    for (int k = 0; k < components_; ++k) constants_[k] -= 0.5 * shifts(j, k) * shifts(j, k);
  }
  for (int j = observed; j < columns_; ++j) {
    for (int k = 0; k < components_; ++k) shifts(j, k) += offsets(j, k);
  }
}

template <class T>
void Pooling<T>::find_slopes(TiedFrame& frame) {
  solve_pattern(frame, pass_.layout.groups.all_columns(), columns_);
  const Matrix slopes = table(Table::kSlopes);
  for (int64_t k = 0; k < components_; ++k) {
    for (int j = 0; j < columns_; ++j) frame.slopes[k * columns_ + j] = slopes(j, k);
  }
  frame.constants = constants_;
}

template <class T>
bool Pooling<T>::has_shared_gaps() const {
  return visit_.group->route == Route::kShared && visit_.group->gaps > 0;
}

template <class T>
Matrix Pooling<T>::component_sums() const {
  double* sums = visit_.group->route == Route::kObservedSide ? visit_.duals : visit_.moments;
  return {sums + triangle(columns_ + 1), pass_.method.pooled_stride()};
}

template <class T>
Differences Pooling<T>::differences() {
  const bool duals = visit_.group->route == Route::kObservedSide;
  return {(duals ? frame_->offsets : frame_->slopes).data(), columns_, components_, duals,
          block_work_.data()};
}

template <class T>
void Pooling<T>::begin(const Visit& visit, TileRoute<T>& route) {
  const Group& group = *visit.group;
  visit_ = visit;
  frame_ = &pass_.frames[visit.model];
  route_ = &route;
  visit_.mixture = &frame_->common;
  route.begin(visit_);
  width_ = group.route == Route::kObservedSide ? 0 : group.width();
  std::fill_n(&rows_[(width_ + 1) * kRowStride], 3 * kRowStride, 0.0);
  if (has_shared_gaps()) {
    solve_pattern(*frame_, pass_.layout.groups.pattern(group), group.observed);
    std::ranges::fill(pattern_sums_, 0.0);
  } else if (group.route == Route::kObservedSide) {
    std::ranges::fill(constants_, 0.0);
  } else {
    constants_ = frame_->constants;
  }
}

template <class T>
void Pooling<T>::score(const Tile<T>& tile, double* log_densities) {
  const Kernels& kernels = pass_.kernels;
  const Matrix centred{&rows_[kRowStride], kRowStride};
  route_->score(tile, common_);
  solved_ = route_->solved(tile);
  kernels.dense<T>().centre(solved_.rows, centred.data);
  if (!pass_.scores()) return;
  for (int k = 0; k < components_; ++k) {
    const double constant = constants_[k];
    double* line = log_densities + k * kRowStride;
    for (int row = 0; row < round_up(tile.rows, kMostLanes); ++row)
      line[row] = common_[row] + constant;
  }
  const Matrix own = table(Table::kSlopes);
  const Factor slopes = has_shared_gaps()
                            ? Factor{own.data, 1, own.stride, components_, width_}
                            : Factor{frame_->slopes.data(), columns_, 1, components_, width_};
  kernels.multiply_add(slopes, centred, tile.rows, {log_densities, kRowStride});
  if (solved_.blocks.order == 0) return;
  kernels.score_differences(solved_.blocks, solved_.systems, differences(), log_densities);
}

template <class T>
void Pooling<T>::accumulate(const Tile<T>& tile, double* shares) {
  static constexpr double kOne = 1;
  work_.multiply({&kOne, 0, 0, 1, components_}, {shares, kRowStride}, tile.rows,
                 {common_, kRowStride});
  Matrix sums = component_sums();
  if (has_shared_gaps()) sums.data = pattern_sums_.data();
  pass_.kernels.add_dots(shares, components_, rows_.data(), width_ + 1, tile.rows, sums);
  if (solved_.blocks.order > 0) {
    pass_.kernels.add_differences(solved_.blocks, solved_.systems, differences(), shares, common_,
                                  {sums.data + 1, sums.stride});
  }
  route_->accumulate(tile, common_);
}

template <class T>
void Pooling<T>::end() {
  if (pass_.job.moments && has_shared_gaps()) add_pattern();
  route_->end();
}

/// A component with mass n, common completions that sum to s, and shift g has the sums s + n g. It
/// adds g h' + h g' to the common scatter, where the midpoint h is s + n g / 2.
template <class T>
void Pooling<T>::add_pattern() {
  const Column* order = pass_.layout.groups.pattern(*visit_.group);
  const int observed = visit_.group->observed;
  const int gaps = visit_.group->gaps;
  const Matrix sums = component_sums();
  const Matrix given{pattern_sums_.data(), sums.stride};
  const Matrix midpoints{midpoints_.data(), matrix_stride(columns_)};
  const Matrix transposed = table(Table::kOffsets);
  const Matrix negated = table(Table::kOffsets, observed);
  const Matrix shifts = table(Table::kShifts, observed);
  for (int k = 0; k < components_; ++k) {
    sums(k, 0) += given(k, 0);
    for (int j = 0; j < observed; ++j) {
      sums(k, 1 + order[j]) += midpoints(k, j) = transposed(j, k) = given(k, 1 + j);
    }
  }
  const Matrix factored = work_.factored();
  work_.multiply({&factored(observed, columns_), factored.stride, 1, gaps, observed}, transposed,
                 components_, negated);
  for (int k = 0; k < components_; ++k) {
    for (int gap = 0; gap < gaps; ++gap) {
      const double half = given(k, 0) * shifts(gap, k) / 2;
      midpoints(k, observed + gap) = half - negated(gap, k);
      sums(k, 1 + order[observed + gap]) += 2 * half - negated(gap, k);
    }
  }
  const Matrix products = work_.square(2);
  work_.multiply({shifts.data, shifts.stride, 1, gaps, components_}, midpoints, columns_, products);
  for (int gap = 0; gap < gaps; ++gap) {
    products(gap, observed + gap) *= 2;
    for (int j = 0; j < columns_; ++j) {
      visit_.moments[packed(order[observed + gap] + 1, order[j] + 1)] += products(gap, j);
    }
  }
}

template class Pooling<float>;
template class Pooling<double>;

}  // namespace gpuem::cpu
