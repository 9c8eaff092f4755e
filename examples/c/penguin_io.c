#include "penguin_io.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The best optimum known for three components. */
static const double BEST_KNOWN_LOGLIK = -5416.491;

/* Reads the fields that follow the species. Returns 0 if there are enough. */
static int parse_line(const char* line, double* row) {
  for (int column = 0; column < COLUMNS; ++column) {
    line = strchr(line, ',');
    if (line == NULL) return 1;
    char* end = NULL;
    const double value = strtod(++line, &end);
    row[column] = end == line ? NAN : value;
  }
  return 0;
}

int read_penguins(const char* path, penguin_table* table) {
  if (path == NULL) path = PENGUINS_CSV;
  FILE* file = fopen(path, "r");
  if (file == NULL) {
    perror(path);
    return 1;
  }
  char line[1024];
  int failed = fgets(line, sizeof line, file) == NULL; /* the heading */
  for (int row = 0; row < ROWS && !failed; ++row) {
    failed = fgets(line, sizeof line, file) == NULL || parse_line(line, table->values[row]);
  }
  if (failed) fprintf(stderr, "%s is not the table of %d penguins\n", path, ROWS);
  fclose(file);
  return failed;
}

int show_penguins(const gpuem_model* model, const gpuem_fit_report* report, const int32_t* labels) {
  double means[SPECIES][COLUMNS] = {{0}};
  const gpuem_array means_out = gpuem_matrix(means, GPUEM_F64, GPUEM_HOST, SPECIES, COLUMNS);
  if (gpuem_model_get(model, NULL, &means_out, NULL, NULL) != GPUEM_OK) return 1;
  printf("Fitted %d penguins on the %s: log-likelihood %.2f after %d passes\n", ROWS,
         report->device == GPUEM_CUDA ? "GPU" : "CPU", report->loglik, (int)report->iterations);
  printf("penguins  bill mm depth mm  flipper   mass g     d15N     d13C\n");
  for (int k = 0; k < SPECIES; ++k) {
    int members = 0;
    for (int row = 0; row < ROWS; ++row) members += labels[row] == k;
    printf("%8d", members);
    for (int column = 0; column < COLUMNS; ++column) printf(" %8.1f", means[k][column]);
    printf("\n");
  }
  gpuem_flag flag;
  gpuem_flag_init(&flag, sizeof flag);
  for (int64_t index = 0; gpuem_model_flag(model, index, &flag, NULL) == GPUEM_OK; ++index) {
    fprintf(stderr, "warning: %s\n", flag.message);
  }
  if (report->stop == GPUEM_CONVERGED && report->loglik > BEST_KNOWN_LOGLIK - 0.01) return 0;
  fprintf(stderr, "the fit stopped short of the optimum\n");
  return 1;
}
