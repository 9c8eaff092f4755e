/* Clusters the Palmer penguins from device pointers, on a stream of its own.
 * Usage: penguins_device [PATH/penguins.csv] */
#include <cuda_runtime_api.h>
#include <gpuem.h>
#include <stdio.h>
#include <stdlib.h>

#include "penguin_io.h"

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(error));
  exit(1);
}

int main(int argc, char** argv) {
  if (gpuem_gpu_count() == 0) {
    printf("skipped: there is no GPU\n");
    return 77;
  }
  penguin_table table;
  int32_t labels[ROWS];
  if (read_penguins(argc > 1 ? argv[1] : NULL, &table) != 0) return 1;

  cudaStream_t stream = NULL;
  void* device_values = NULL;
  void* device_labels = NULL;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&device_values, sizeof table.values));
  check(cudaMalloc(&device_labels, sizeof labels));
  check(
      cudaMemcpyAsync(device_values, table.values, sizeof table.values, cudaMemcpyDefault, stream));
  const gpuem_array y = gpuem_matrix(device_values, GPUEM_F64, GPUEM_DEVICE, ROWS, COLUMNS);
  const gpuem_array labels_out = gpuem_vector(device_labels, GPUEM_I32, GPUEM_DEVICE, ROWS);

  gpuem_call call;
  gpuem_fit_report report;
  gpuem_call_init(&call, sizeof call);
  gpuem_fit_report_init(&report, sizeof report);
  call.stream = stream; /* The work queues behind the copy, and is done when each call returns. */

  gpuem_data* data = NULL;
  gpuem_model* model = NULL;
  int failed = gpuem_data_create(&y, NULL, &data, &call) != GPUEM_OK ||
               gpuem_fit(data, SPECIES, NULL, &model, &report, &call) != GPUEM_OK ||
               gpuem_predict(data, model, &labels_out, NULL, &call) != GPUEM_OK;
  if (failed) {
    fprintf(stderr, "%s\n", call.message);
  } else {
    check(cudaMemcpy(labels, device_labels, sizeof labels, cudaMemcpyDefault));
    failed = show_penguins(model, &report, labels) || report.device != GPUEM_CUDA;
  }
  gpuem_model_destroy(model);
  gpuem_data_destroy(data);
  check(cudaFree(device_labels));
  check(cudaFree(device_values));
  check(cudaStreamDestroy(stream));
  return failed;
}
