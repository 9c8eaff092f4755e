/* Clusters the Palmer penguins, gaps and all, from host memory.
 * Usage: penguins [PATH/penguins.csv] */
#include <gpuem.h>
#include <stdio.h>

#include "penguin_io.h"

int main(int argc, char** argv) {
  penguin_table table;
  int32_t labels[ROWS];
  if (read_penguins(argc > 1 ? argv[1] : NULL, &table) != 0) return 1;
  const gpuem_array y = gpuem_matrix(table.values, GPUEM_F64, GPUEM_HOST, ROWS, COLUMNS);
  const gpuem_array labels_out = gpuem_vector(labels, GPUEM_I32, GPUEM_HOST, ROWS);

  gpuem_call call;
  gpuem_data_options options;
  gpuem_fit_report report;
  gpuem_call_init(&call, sizeof call);
  gpuem_data_options_init(&options, sizeof options);
  gpuem_fit_report_init(&report, sizeof report);
  /* Left to itself, the library would keep so small a table on the CPU. */
  if (gpuem_gpu_count() > 0) options.device = GPUEM_CUDA;

  gpuem_data* data = NULL;
  gpuem_model* model = NULL;
  int failed = gpuem_data_create(&y, &options, &data, &call) != GPUEM_OK ||
               gpuem_fit(data, SPECIES, NULL, &model, &report, &call) != GPUEM_OK ||
               gpuem_predict(data, model, &labels_out, NULL, &call) != GPUEM_OK;
  if (failed) {
    fprintf(stderr, "%s\n", call.message);
  } else {
    failed = show_penguins(model, &report, labels);
  }
  gpuem_model_destroy(model);
  gpuem_data_destroy(data);
  return failed;
}
