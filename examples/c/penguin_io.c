#include "penguin_io.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns the number of fields, and adds those that are numbers to `numbers`. */
static int parse_line(const char* line, double* row, int64_t* numbers) {
  int fields = 0;
  for (const char* field = line; field != NULL; ++fields) {
    char* end = NULL;
    const double value = strtod(field, &end);
    if (fields < COLUMNS) row[fields] = end == field ? NAN : value;
    *numbers += end != field;
    field = strchr(field, ',');
    if (field != NULL) ++field;
  }
  return fields;
}

int read_penguins(const char* path, penguin_table* table) {
  table->best_known_loglik = path == NULL ? -5416.491 : -INFINITY;
  if (path == NULL) path = PENGUINS_CSV;
  FILE* file = fopen(path, "r");
  if (file == NULL) {
    perror(path);
    return 1;
  }
  char line[1024];
  int64_t numbers = 0;
  int failed = 0;
  table->rows = 0;
  while (!failed && fgets(line, sizeof line, file) != NULL) {
    if (strchr("#\r\n", line[0]) != NULL) continue;
    failed = table->rows == MOST_ROWS ||
             parse_line(line, table->values[table->rows], &numbers) != COLUMNS;
    table->rows += numbers > 0;
  }
  if (failed)
    fprintf(stderr, "%s must have %d columns, %d rows at most\n", path, COLUMNS, MOST_ROWS);
  fclose(file);
  return failed;
}

int show_penguins(const penguin_table* table, const gpuem_model* model,
                  const gpuem_fit_report* report, const int32_t* labels) {
  double means[SPECIES][COLUMNS] = {{0}};
  const gpuem_array means_out = gpuem_matrix(means, GPUEM_F64, GPUEM_HOST, SPECIES, COLUMNS);
  if (gpuem_model_get(model, NULL, &means_out, NULL, NULL) != GPUEM_OK) return 1;
  printf("Fitted %d penguins on the %s: log-likelihood %.2f after %d passes\n", (int)table->rows,
         report->device == GPUEM_CUDA ? "GPU" : "CPU", report->loglik, (int)report->iterations);
  printf("penguins  bill mm depth mm  flipper   mass g     d15N     d13C\n");
  for (int k = 0; k < SPECIES; ++k) {
    int members = 0;
    for (int64_t row = 0; row < table->rows; ++row) members += labels[row] == k;
    printf("%8d", members);
    for (int column = 0; column < COLUMNS; ++column) printf(" %8.1f", means[k][column]);
    printf("\n");
  }
  gpuem_flag flag;
  gpuem_flag_init(&flag, sizeof flag);
  for (int64_t index = 0; gpuem_model_flag(model, index, &flag, NULL) == GPUEM_OK; ++index) {
    fprintf(stderr, "warning: %s\n", flag.message);
  }
  if (report->stop == GPUEM_CONVERGED && report->loglik > table->best_known_loglik - 0.01) return 0;
  fprintf(stderr, "the fit stopped short of the optimum\n");
  return 1;
}
