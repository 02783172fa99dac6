/* Keeping two processes out of one folder.
 *
 * The kernel holds a lock on a file there, which ends with its process, however that ends. But on
 * some shared file systems such a lock holds only within a node, and others have none. So the
 * holder also writes its name into the file, with a count that rises every second. A newcomer that
 * finds another's name watches the count, and takes the folder if that stands still. */
#ifndef TG_IO_LOCK_H
#define TG_IO_LOCK_H

#include <tilegrad/base.h>

#define TG_LOCK_FILE ".lock"

/* Zeroed, it is not taken. */
typedef struct {
    struct tg_lease *lease;
} tg_lock;

/* A folder that another holds is TG_ERROR_IO. Waits only after a holder on another node was killed,
 * and then for ten seconds. Does nothing if `lock` is taken. */
tg_status tg_lock_folder(const char *folder, tg_lock *lock);

/* TG_ERROR_IO if another has taken the folder, as when this process was suspended for long. Call it
 * before writing there. A lock that is not taken passes. */
tg_status tg_check_lock(const tg_lock *lock);

/* Whether the background thread has seen another take the folder. Unlike tg_check_lock it does not
 * read the disk, so it can be asked after every step. */
bool tg_lock_was_lost(const tg_lock *lock);

/* Whether a holder has renewed the folder's lock in the last seconds. It neither waits nor writes,
 * and trusts the clocks, so it is good only for telling a user. */
bool tg_folder_seems_locked(const char *folder);

void tg_unlock_folder(tg_lock *lock);

#endif
