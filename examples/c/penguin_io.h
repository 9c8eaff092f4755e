/* What the penguin examples share: reading the table and showing the fit. */
#ifndef PENGUIN_IO_H
#define PENGUIN_IO_H

#include <gpuem.h>

enum { SPECIES = 3, COLUMNS = 6, MOST_ROWS = 10000 };

typedef struct penguin_table {
  int64_t rows;
  double values[MOST_ROWS][COLUMNS]; /**< NaN at the gaps. */
  double best_known_loglik;          /**< -infinity if none is known. */
} penguin_table;

/** Reads a CSV of six columns, or the penguins if `path` is null. A field that is no number is a
 * gap, and a line before the first number is a heading. Returns 0, or prints why not. */
int read_penguins(const char* path, penguin_table* table);

/** Prints the fit and the size of each cluster. Returns 0 if the fit reached the optimum. */
int show_penguins(const penguin_table* table, const gpuem_model* model,
                  const gpuem_fit_report* report, const int32_t* labels);

#endif /* PENGUIN_IO_H */
