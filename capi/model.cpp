// Entry points for gpuem_model.
#include "call.hpp"
#include "operations.hpp"
#include "parameters.hpp"

using namespace gpuem;
using namespace gpuem::capi;

static_assert(static_cast<int>(Flag::Kind::kUnidentified) == GPUEM_FLAG_UNIDENTIFIED);

gpuem_status gpuem_model_create(const gpuem_array* weights, const gpuem_array* means,
                                const gpuem_array* covariances, gpuem_model** model,
                                gpuem_call* call) {
  return guard(call, [&](Call& context) {
    required(model, "the output for the model handle");
    required(covariances, "covariances");
    const int64_t components = with_rank(weights, "weights", 1).shape[0];
    const int64_t columns = with_rank(means, "means", 2).shape[1];
    check_components(components);
    check_columns(columns, "means");
    const Parameters parameters(weights, means, covariances, components, columns, Use::kInput);
    *model = new gpuem_model{{parameters.read(context), {}}};
  });
}

void gpuem_model_destroy(gpuem_model* model) { delete model; }

void gpuem_model_info_init(gpuem_model_info* info, size_t size) { initialise(info, size, {}); }

gpuem_status gpuem_model_describe(const gpuem_model* model, gpuem_model_info* info,
                                  gpuem_call* call) {
  return guard(call, [&](Call& /*context*/) {
    const Mixture& mixture = required(model, "model").mixture;
    check_size(required(info, "info"), "gpuem_model_info");
    *info = {.size = info->size,
             .components = mixture.components,
             .columns = mixture.columns,
             .parameters = mixture.free_parameters(),
             .flags = std::ssize(model->flags)};
  });
}

gpuem_status gpuem_model_get(const gpuem_model* model, const gpuem_array* weights,
                             const gpuem_array* means, const gpuem_array* covariances,
                             gpuem_call* call) {
  return guard(call, [&](Call& context) {
    const Mixture& mixture = required(model, "model").mixture;
    Parameters(weights, means, covariances, mixture.components, mixture.columns, Use::kRealOutput)
        .write(mixture, context);
  });
}

void gpuem_flag_init(gpuem_flag* flag, size_t size) { initialise(flag, size, {}); }

gpuem_status gpuem_model_flag(const gpuem_model* model, int64_t index, gpuem_flag* flag,
                              gpuem_call* call) {
  return guard(call, [&](Call& context) {
    const std::vector<Flag>& flags = required(model, "model").flags;
    check_size(required(flag, "flag"), "gpuem_flag");
    if (index < 0 || index >= std::ssize(flags)) {
      fail(Failure::kInvalidArgument, "there is no flag ", index, ": the model has ", flags.size());
    }
    const Flag& source = flags[index];
    *flag = {.size = flag->size,
             .kind = static_cast<int32_t>(source.kind),
             .component = source.component,
             .columns = {source.column, source.other_column}};
    number_indices(source.text.c_str(), context.index_base, flag->message, sizeof flag->message);
  });
}

gpuem_status gpuem_sample(const gpuem_model* model, uint64_t seed, const gpuem_array* rows,
                          const gpuem_array* labels, gpuem_call* call) {
  return guard(call, [&](Call& context) {
    const Mixture& mixture = required(model, "model").mixture;
    const int64_t count = with_rank(rows, "the sample", 2).shape[0];
    check_rows(count, "the sample");
    sample(mixture, seed, checked(rows, "the sample", Use::kRealOutput, {count, mixture.columns}),
           checked_if_given(labels, "labels", Use::kLabelOutput, {count}), context.index_base,
           context);
  });
}
