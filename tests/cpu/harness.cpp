#include "harness.hpp"

#include "cpu/packing.hpp"

namespace test {
namespace {

gpuem::Table table_of(const Problem& problem) {
  return {.values = view(problem.table),
          .weights = problem.weights.empty() ? gpuem::Array{} : view(problem.weights)};
}

}  // namespace

gpuem::Array view(const Matrix& matrix) {
  return gpuem::dense(matrix.values.data(), gpuem::kHost, matrix.rows, matrix.columns);
}

gpuem::Array view(const Vector& vector) {
  return gpuem::dense(vector.data(), gpuem::kHost, std::ssize(vector));
}

gpuem::Mixture to_core(const Mixture& mixture, gpuem::Structure structure) {
  gpuem::Mixture core(static_cast<int>(mixture.components()), static_cast<int>(mixture.columns()),
                      structure);
  std::ranges::copy(mixture.weights, core.weights.begin());
  std::ranges::copy(mixture.means.values, core.means.begin());
  const int64_t step = is_diagonal(structure) ? core.columns + 1 : 1;
  for (int k = 0; k < core.covariance_count(); ++k) {
    for (int64_t at = 0; at < core.shape().covariance_size(); ++at) {
      core.covariance(k)[at] = mixture.covariances(k, at * step);
    }
  }
  return core;
}

std::set<gpuem::cpu::Route> routes(const Problem& problem) {
  namespace cpu = gpuem::cpu;
  gpuem::Team team(1);
  const gpuem::Table table = table_of(problem);
  const auto layout = cpu::pack_rows<double>(
      table, cpu::group_rows(cpu::scan_table(table, cpu::supported_kernels().back(), team), team),
      true, team);
  std::set<cpu::Route> taken;
  for (const cpu::Group& group : layout.groups.list) {
    if (!group.idle) taken.insert(group.route);
  }
  return taken;
}

Prepared::Prepared(const Problem& problem, gpuem::Type precision,
                   const gpuem::cpu::Kernels& kernels, int threads)
    : context{nullptr, gpuem::Team(threads)},
      rows(gpuem::cpu::make_rows(table_of(problem), precision, kernels, context.team)) {}

Vector Prepared::statistics(const std::vector<Mixture>& mixtures, gpuem::Job job) {
  std::vector<gpuem::Mixture> cores;
  std::vector<const gpuem::Mixture*> pointers;
  cores.reserve(mixtures.size());
  pointers.reserve(mixtures.size());
  for (const Mixture& mixture : mixtures)
    pointers.push_back(&cores.emplace_back(to_core(mixture, structure)));
  job.shape = cores.front().shape(static_cast<int>(cores.size()));
  const auto engine = rows->engine(job, context);
  engine->start(pointers);
  const gpuem::Statistics result = engine->finish();
  return {result.data, result.data + (job.moments ? result.size() : job.shape.models)};
}

Mixture Prepared::maximise(Vector statistics, const Mixture& current) {
  const gpuem::Mixture from = to_core(current, structure);
  gpuem::Mixture to = from;
  gpuem::maximise({from.shape(), statistics.data()}, 0, from, to, context.team);
  Mixture next = current;
  std::ranges::copy(to.weights, next.weights.begin());
  std::ranges::copy(to.means, next.means.values.begin());
  for (int k = 0; k < to.components; ++k) {
    for (int64_t at = 0; at < next.covariances.columns; ++at) {
      next.covariances(k, at) = to.covariance(k, at / to.columns, at % to.columns);
    }
  }
  return next;
}

}  // namespace test
