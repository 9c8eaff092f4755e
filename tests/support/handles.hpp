// The C ABI with owning handles and exceptions. Nothing here asserts, so any thread may use it.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>

#include "matrix.hpp"

namespace test {

template <class Struct>
Struct initialised(void (*init)(Struct*, size_t)) {
  Struct value;
  init(&value, sizeof value);
  return value;
}

/// What the wrappers throw when a call fails. `what()` is the library's message.
struct Failure : std::runtime_error {
  Failure(gpuem_status status, const char* message) : runtime_error(message), status(status) {}
  gpuem_status status;
};

struct Call : gpuem_call {
  explicit Call(int32_t most_threads = 0);
  /// Throws a Failure unless the status is GPUEM_OK.
  void check(gpuem_status status) const;
};

struct DataOptions : gpuem_data_options {
  explicit DataOptions(int32_t chosen_device, int32_t chosen_precision = 0);
};

class Data {
 public:
  /// Empty `weights` mean none.
  Data(const Matrix& table, int32_t device, int32_t precision = GPUEM_F64,
       const Vector& weights = {}, Call call = Call());
  Data(const gpuem_array& values, const gpuem_data_options& options, Call call = Call());

  [[nodiscard]] const gpuem_data* get() const { return handle_.get(); }
  [[nodiscard]] gpuem_data_info info() const;

 private:
  std::shared_ptr<gpuem_data> handle_;
};

class Model {
 public:
  explicit Model(const Mixture& mixture);
  /// Takes ownership.
  explicit Model(gpuem_model* handle) : handle_(handle, gpuem_model_destroy) {}

  [[nodiscard]] const gpuem_model* get() const { return handle_.get(); }
  [[nodiscard]] gpuem_model_info info() const;
  [[nodiscard]] Mixture mixture() const;
  [[nodiscard]] std::vector<gpuem_flag> flags(Call call = Call()) const;

 private:
  std::shared_ptr<gpuem_model> handle_;
};

struct Posterior {
  Matrix responsibilities;
  double loglik;
};

struct Prediction {
  Labels labels;
  Vector row_loglik;
};

struct Sample {
  Matrix rows;
  Labels labels;
};

// Outputs are filled with NaN or -1 first, so that an element left unwritten shows.
Posterior estep(const Data& data, const Model& model, Call call = Call());
double loglik(const Data& data, const Model& model, Call call = Call());
Prediction predict(const Data& data, const Model& model, Call call = Call());
Matrix log_densities(const Data& data, const Model& model, Call call = Call());
Matrix densities(const Data& data, const Model& model, Call call = Call());
Matrix impute(const Data& data, const Model& model, Call call = Call());
/// `assignment` describes responsibilities or labels.
Model mstep(const Data& data, const Model& model, const gpuem_array& assignment,
            Call call = Call());
/// K matrices of N x (D * D).
std::vector<Matrix> outer_products(const Data& data, const Model& model,
                                   const Matrix& responsibilities, Call call = Call());
Sample sample(const Model& model, int64_t rows, uint64_t seed, Call call = Call());

/// The library's defaults. `fit` points the start arrays at `start`, if there is one.
struct FitOptions : gpuem_fit_options {
  FitOptions();
  std::optional<Mixture> start;
};

/// Options for exactly this many unaccelerated iterations from the start.
FitOptions plain_em(const Mixture& start, int64_t iterations);

struct Fit {
  Model model;
  gpuem_fit_report report;
  Vector trace;
};

Fit fit(const Data& data, int64_t components, const FitOptions& options = {}, Call call = Call());

}  // namespace test
