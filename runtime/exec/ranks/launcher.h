/* What the environment tells of the launcher that started this process. */
#ifndef TG_RUNTIME_EXEC_RANKS_LAUNCHER_H
#define TG_RUNTIME_EXEC_RANKS_LAUNCHER_H

#include <stdbool.h>

typedef struct {
    long tasks;
    bool may_be_more; /* the launcher tells the count only to MPI */
    bool lacks_pmi;   /* srun gave the tasks no way to find each other */
} tg_launch;

tg_launch tg_read_launch(void);

#endif
