#include "cli/sweep/variables.h"

#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/support.h"

typedef struct {
    const char *name; /* after STARPU_ */
    bool is_whole;
} variable;

/* Those that bear on a simulated schedule. StarPU's others are overruled or hidden, as
 * docs/starpu.md says, or only print. */
static const variable variables[] = {{"SCHED_ALPHA", false},
                                     {"SCHED_BETA", false},
                                     {"SCHED_READY", true},
                                     {"SCHED_SORTED_ABOVE", true},
                                     {"SCHED_SORTED_BELOW", true},
                                     {"NTASKS_THRESHOLD", true},
                                     {"EXP_LEN_THRESHOLD", false},
                                     {"MIN_PRIO", true},
                                     {"MAX_PRIO", true},
                                     {"PREFETCH", true},
                                     {"CUDA_PIPELINE", true},
                                     {"RAND_SEED", true},
                                     {"HETEROPRIO_USE_LA", true},
                                     {"MINIMUM_AVAILABLE_MEM", true},
                                     {"TARGET_AVAILABLE_MEM", true},
                                     {"MINIMUM_CLEAN_BUFFERS", true},
                                     {"TARGET_CLEAN_BUFFERS", true},
                                     {"SIMGRID_CUDA_MALLOC_COST", true}};

static tg_status check_value(const variable *known, const char *name, const char *value) {
    char *end;
    double number = known->is_whole ? (double)strtol(value, &end, 10) : strtod(value, &end);
    if (!*end && number >= 0 && number <= (known->is_whole ? (double)INT_MAX : FLT_MAX))
        return TG_OK;
    return tg_raise(TG_ERROR_ARGUMENT, "%s takes a %snumber from 0 up, not '%s'", name,
                    known->is_whole ? "whole " : "", value);
}

tg_status tg_check_variable(const char *name, const char *value, bool allows_unknown) {
    char list[400] = "";
    for (const variable *known = variables; known < variables + TG_LENGTH(variables); known++) {
        if (strcmp(name + strlen("STARPU_"), known->name) == 0)
            return check_value(known, name, value);
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "", known->name);
    }
    if (strcmp(name, "STARPU_SCHED") == 0)
        return tg_raise(TG_ERROR_ARGUMENT, "STARPU_SCHED is ignored; sweep sched");
    if (allows_unknown && !name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
        return TG_OK;
    return tg_raise(TG_ERROR_ARGUMENT,
                    "%s is no variable that tunes a policy; after STARPU_ come %s", name, list);
}
