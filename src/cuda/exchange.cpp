#include "exchange.hpp"

#include <algorithm>
#include <cmath>

#include "layout.hpp"

namespace gpuem::cuda {

Exchange::~Exchange() {
  if (!running_) return;
  const DeviceScope scope(device_);
  cudaStreamSynchronize(static_cast<cudaStream_t>(context_.stream));
}

void Exchange::begin(std::span<const Mixture* const> mixtures, const Job& job) {
  const Shape& shape = job.shape;
  const kernels::Mixtures flat{shape, nullptr};
  context_.team.run(shape.all_components(), 4.0 * static_cast<double>(flat.size()),
                    [&](int64_t c, int) {
                      const int64_t model = c / shape.components;
                      const Mixture& mixture = *mixtures[model];
                      const auto k = static_cast<int>(c % shape.components);
                      double* out = sent() + c * flat.stride();
                      *out++ = mixture.weights[k];
                      *out++ = std::log(mixture.weights[k]);
                      *out++ = job.resampling ? job.resampling.replicates[model] : 0;
                      out = std::copy_n(mixture.mean(k), shape.columns, out);
                      std::copy_n(mixture.covariance(k), shape.covariance_size(), out);
                    });
  running_ = true;
}

}  // namespace gpuem::cuda
