/* Reading the file behind --placement: one that save.c wrote and a person may have edited, or a
 * trace. docs/policies.md has the format. */
#ifndef TG_SCHEDULER_PLACEMENT_FILE_H
#define TG_SCHEDULER_PLACEMENT_FILE_H

#include "scheduler/planner/core/placement.h"
#include "scheduler/report/reader/trace.h"

#include <stdlib.h>

#define TG_PLACEMENT_FORMAT "tilegrad-placement"
#define TG_PLACEMENT_VERSION 1

typedef struct {
    tg_arena arena;
    const char *path;
    /* A saved file has one. A trace has one for each of its plans, and first that of the plan whose
     * tasks it has most of. None is empty. */
    TG_LIST(tg_placement) placements;
} tg_placement_file;

/* Fills a zeroed file, whose arena the caller must free in any case. It needs no machine, and
 * leaves the workers as names. */
tg_status tg_read_placement_file(tg_placement_file *file, const char *path);

/* The rest is for the readers of the two formats. A failure jumps, as tg_scanner's do. */

void tg_add_placements_of_trace(tg_placement_file *file, const tg_trace *trace);

static inline const char *tg_keep_text(tg_placement_file *file, const char *text) {
    return tg_arena_copy(&file->arena, text, strlen(text) + 1, 1);
}

/* The identity that tg_plan_name wrote as `name`. False if it is no such text. */
static inline bool tg_parse_plan_name(const char *name, uint64_t *identity) {
    *identity = strtoull(name, NULL, 16);
    return strlen(name) == 16 && strspn(name, "0123456789abcdef") == 16;
}

#endif
