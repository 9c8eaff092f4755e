/* What the penguin examples share: reading the table and showing the fit. */
#ifndef PENGUIN_IO_H
#define PENGUIN_IO_H

#include <gpuem.h>

enum { SPECIES = 3, ROWS = 344, COLUMNS = 6 };

typedef struct penguin_table {
  double values[ROWS][COLUMNS]; /**< NaN at the gaps. */
} penguin_table;

/** Reads penguins.csv, from the source tree if `path` is null. Returns 0, or prints why not. */
int read_penguins(const char* path, penguin_table* table);

/** Prints the fit and the size of each cluster. Returns 0 if the fit reached the optimum. */
int show_penguins(const gpuem_model* model, const gpuem_fit_report* report, const int32_t* labels);

#endif /* PENGUIN_IO_H */
