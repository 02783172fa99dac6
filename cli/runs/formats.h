/* The two forms of a comparison of runs that are meant for people. */
#ifndef TG_CLI_RUNS_FORMATS_H
#define TG_CLI_RUNS_FORMATS_H

#include <jansson.h>
#include <stdio.h>

void tg_print_runs(const json_t *comparison, FILE *out);
void tg_write_runs_page(const json_t *comparison, FILE *out);

#endif
