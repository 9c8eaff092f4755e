/* A strict C99 program, with gpuem.h as its first header and null for all that is optional. */
#include "gpuem.h"

#include <stdio.h>

int main(void) {
  const double values[] = {1, 2, 6};
  const gpuem_array table = gpuem_matrix(values, GPUEM_F64, GPUEM_HOST, 3, 1);
  double mean = 0;
  const gpuem_array means = gpuem_matrix(&mean, GPUEM_F64, GPUEM_HOST, 1, 1);
  gpuem_data* data = NULL;
  gpuem_model* model = NULL;
  gpuem_status status = gpuem_data_create(&table, NULL, &data, NULL);
  if (status == GPUEM_OK) status = gpuem_fit(data, 1, NULL, &model, NULL, NULL);
  if (status == GPUEM_OK) status = gpuem_model_get(model, NULL, &means, NULL, NULL);
  gpuem_model_destroy(model);
  gpuem_data_destroy(data);
  gpuem_model_destroy(NULL);
  gpuem_data_destroy(NULL);

  printf("version %d, status %d, mean %g\n", (int)gpuem_version(), (int)status, mean);
  const int right = status == GPUEM_OK && mean > 3 - 1e-9 && mean < 3 + 1e-9;
  return right && gpuem_version() == GPUEM_VERSION ? 0 : 1;
}
