/* Every collective call begins with a consistency check, in which the ranks compare a hash of what
 * they are about to do. If they differ, all raise an error. So no rank ever waits for a message
 * that another will not send, and work that was agreed on can always finish. A check waits for the
 * other ranks' threads, but for no task. */
#ifndef TG_RUNTIME_EXEC_RANKS_CONSISTENCY_H
#define TG_RUNTIME_EXEC_RANKS_CONSISTENCY_H

#include "runtime/base/fingerprint.h"
#include "runtime/exec/ranks/group.h"

/* What a rank is about to do. */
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

/* Waits for every rank to call this. `fingerprint` is a hash of all that must be alike, and `own`
 * is the status of this rank's preparations. An error on any rank is raised on all. Once the
 * purposes or the fingerprints have differed, every later check fails at once. A process without
 * other ranks just gets `own` back. */
tg_status tg_check_consistency(tg_purpose purpose, uint64_t fingerprint, tg_status own);

/* Makes a check, and then fills `all` with each rank's `bytes` bytes. */
tg_status tg_check_and_gather(tg_purpose purpose, const void *own, void *all, size_t bytes);

#endif
