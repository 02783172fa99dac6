/* The forms in which a sweep's results are shown, other than JSON. */
#ifndef TG_SIMULATION_SWEEP_FORMATS_H
#define TG_SIMULATION_SWEEP_FORMATS_H

#include <jansson.h>
#include <stdio.h>

/* A point's values, as in "batch=64 sched=dmdas". */
typedef struct {
    char text[400];
} tg_point_name;

tg_point_name tg_name_of_point(const json_t *point);

void tg_print_sweep(const json_t *sweep, FILE *out);
void tg_write_sweep_csv(const json_t *sweep, FILE *out);
void tg_write_sweep_page(const json_t *sweep, FILE *out);

#endif
