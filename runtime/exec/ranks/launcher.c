#include "runtime/exec/ranks/launcher.h"

#include "runtime/base/shape.h"

#include <stdlib.h>
#include <string.h>

/* -1 if it is not set. */
static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text && *text ? strtol(text, NULL, 10) : -1;
}

static bool is_slurms_pmix(void) {
    static const char prefix[] = "slurm.pmix.";
    const char *name = getenv("PMIX_NAMESPACE");
    return name && strncmp(name, prefix, strlen(prefix)) == 0;
}

/* Slurm comes last, since in its jobs the other launchers start their own helpers with srun.
 * SLURM_NTASKS is of no use: a batch script has it too, whose commands run once. */
tg_launch tg_read_launch(void) {
    long tasks = number_in("OMPI_COMM_WORLD_SIZE");
    if (tasks < 0) tasks = number_in("PMI_SIZE");
    if (tasks >= 0) return (tg_launch){.tasks = tasks};

    /* PMIx and Cray's PALS give a task its own number, and PALS the count on its node. */
    long rank = tg_max64(number_in("PMIX_RANK"), number_in("PALS_RANKID"));
    if (rank >= 0 && !is_slurms_pmix())
        return (tg_launch){tg_max64(rank + 1, number_in("PALS_LOCAL_SIZE")), .may_be_more = true};

    /* Cray's MPI finds the others by the port, and Intel's can load Slurm's own library. */
    bool has_pmi =
        rank >= 0 || getenv("PMI_FD") || getenv("PMI_CONTROL_PORT") || getenv("I_MPI_PMI_LIBRARY");
    return (tg_launch){tg_max64(number_in("SLURM_STEP_NUM_TASKS"), 1), .lacks_pmi = !has_pmi};
}
