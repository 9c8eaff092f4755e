#include "jobs.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "../../capi/call.hpp"
#include "staging.hpp"

namespace test {
namespace {

struct Results {
  Results(const gpuem::Rows& rows, const gpuem::Mixture& mixture, const Vector& known)
      : completed(mixture.columns, std::ssize(known)),
        variances(completed),
        responsibilities(mixture.components, std::ssize(known)),
        drawn(known.size()) {
    gpuem::Context context{nullptr, gpuem::Team(0)};
    gpuem::Staging staging(rows.place(), context);
    const gpuem::KnownLabels labels{staging.input(view(known))};
    const gpuem::RowOutputs outputs{
        .responsibilities = staging.output(transposed(responsibilities)),
        .labels = staging.output(view(drawn)),
        .draw_labels = true};
    rows.engine({.shape = mixture.shape(), .moments = false, .outputs = outputs, .known = labels},
                context)
        ->run(mixture);

    const gpuem::RowOutputs gaps{.completed = staging.output(transposed(completed)),
                                 .variances = staging.output(transposed(variances))};
    rows.unpack({std::ssize(known)}, gaps.completed, {}, context);
    gpuem::copy(gaps.variances, transposed(variances), context);
    rows.engine({.shape = mixture.shape(), .moments = false, .outputs = gaps, .known = labels},
                context)
        ->run(mixture);
    staging.deliver();

    const std::uint32_t replicates[] = {5, 2};
    const gpuem::Mixture* const mixtures[] = {&mixture, &mixture};
    const auto engine = rows.engine(
        {.shape = mixture.shape(2), .known = labels, .resampling = {9, replicates}}, context);
    engine->start(mixtures);
    const gpuem::Statistics statistics = engine->finish();
    for (int64_t i = 0; i < statistics.size(); ++i) {
      resampled.push_back(statistics.data[i] / rows.summary().weight);
    }
  }

  static gpuem::Array view(const Vector& vector) {
    return gpuem::dense(vector.data(), gpuem::kHost, std::ssize(vector));
  }

  static gpuem::Array transposed(const Matrix& matrix) {
    gpuem::Array array =
        gpuem::dense(matrix.values.data(), gpuem::kHost, matrix.columns, matrix.rows);
    array.strides[0] = 1;
    array.strides[1] = matrix.columns;
    return array;
  }

  Matrix completed;
  Matrix variances;
  Matrix responsibilities;
  Vector drawn;
  Vector resampled;
};

}  // namespace

void check_against_cpu(const Data& on_gpu, const Problem& problem, double tolerance) {
  Vector known(problem.table.rows, NAN);
  for (int64_t i = 0; i < problem.table.rows; i += 3)
    known[i] = static_cast<double>(problem.labels[i]);
  const Model model(problem.truth);
  const Data on_cpu(problem.table, GPUEM_CPU, GPUEM_F64, problem.weights);
  const Results expected(*on_cpu.get()->rows, model.get()->mixture, known);
  const Results actual(*on_gpu.get()->rows, model.get()->mixture, known);
  CHECK(difference(actual.completed, expected.completed) < tolerance);
  CHECK(difference(actual.variances, expected.variances) < tolerance);
  CHECK(difference(actual.responsibilities, expected.responsibilities) < tolerance);
  CHECK(difference(actual.resampled, expected.resampled) < tolerance);
  // In f32 a pick may fall within the rounding of a running sum.
  if (on_gpu.info().precision == GPUEM_F64) CHECK(difference(actual.drawn, expected.drawn) == 0);
}

}  // namespace test
