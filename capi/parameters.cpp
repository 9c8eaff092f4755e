#include "parameters.hpp"

#include "staging.hpp"

namespace gpuem::capi {
namespace {

Array view_like(const Array& array, const Buffer<double>& part) {
  return dense(part.data(), kHost, array.shape[0], array.shape[1], array.shape[2]);
}

}  // namespace

Parameters::Parameters(const gpuem_array* weights, const gpuem_array* means,
                       const gpuem_array* covariances, int64_t components, int64_t columns, Use use)
    : components_(static_cast<int>(components)),
      columns_(static_cast<int>(columns)),
      weights_(checked_if_given(weights, "weights", use, {components})),
      means_(checked_if_given(means, "means", use, {components, columns})),
      covariances_(
          checked_if_given(covariances, "covariances", use, {components, columns, columns})) {}

Mixture Parameters::read(Context& context) const {
  Mixture mixture(components_, columns_);
  if (weights_) {
    copy(view_like(weights_, mixture.weights), weights_, context);
    check_weights(mixture);
  }
  if (means_) {
    copy(view_like(means_, mixture.means), means_, context);
    check_means(mixture);
  }
  if (covariances_) {
    copy(view_like(covariances_, mixture.covariances), covariances_, context);
    check_covariances(mixture, context.team);
  }
  return mixture;
}

void Parameters::write(const Mixture& mixture, Context& context) const {
  if (weights_) copy(weights_, view_like(weights_, mixture.weights), context);
  if (means_) copy(means_, view_like(means_, mixture.means), context);
  if (covariances_) copy(covariances_, view_like(covariances_, mixture.covariances), context);
}

}  // namespace gpuem::capi
