/* Every collective call begins with a consistency check, at which the ranks' threads check that
 * they are all about to do the same. So no rank ever waits for a message that another will not
 * send, and work that was agreed on can always finish. A meeting waits for no task. */
#ifndef TG_RUNTIME_EXEC_RANKS_CONSISTENCY_H
#define TG_RUNTIME_EXEC_RANKS_CONSISTENCY_H

#include "runtime/base/fingerprint.h"
#include "runtime/exec/ranks/group.h"

typedef enum {
    TG_TO_START,
    TG_TO_REPLAY,
    TG_TO_READ,
    TG_TO_LOAD,
    TG_TO_AGREE,
    TG_TO_BROADCAST,
    TG_TO_GATHER,
    TG_TO_SHARE_STATUS,
    TG_TO_TRACE,
    TG_TO_STOP
} tg_purpose;

void tg_consistency_start(void);

/* `fingerprint` stands for all that must be alike. `own` is how this rank's preparations went. An
 * error on any rank is raised on all. If they differ, no later meeting takes place. */
tg_status tg_check_consistency(tg_purpose purpose, uint64_t fingerprint, tg_status own);

/* Meets, and fills `all` with each rank's `bytes` bytes. */
tg_status tg_check_and_gather(tg_purpose purpose, const void *own, void *all, size_t bytes);

#endif
