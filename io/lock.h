/* Keeping two processes out of one folder. The kernel holds the lock, so it ends with its process,
 * however that ends. The empty file that it is held on stays, and means nothing by itself. */
#ifndef TG_IO_LOCK_H
#define TG_IO_LOCK_H

#include <tilegrad/base.h>

#define TG_LOCK_FILE ".lock"

/* Zeroed, it is not taken. */
typedef struct {
    bool is_taken;
    bool is_enforced; /* false on a file system that has no locks */
    int descriptor;
} tg_lock;

/* Does not wait: a folder that another holds is TG_ERROR_IO. Does nothing if `lock` is taken. */
tg_status tg_lock_folder(const char *folder, tg_lock *lock);
void tg_unlock_folder(tg_lock *lock);

#endif
