#include "io/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/file.h"
#include "io/support.h"

/* Unlike flock, fcntl's locks reach the other nodes on every common shared file system. */
static tg_status lock_file(const char *folder, const char *path, tg_lock *lock) {
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) return tg_raise_errno("open", path);
    bool is_locked = fcntl(descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
    if (is_locked || errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) {
        *lock = (tg_lock){true, is_locked, descriptor};
        return TG_OK;
    }
    tg_status status = errno == EAGAIN || errno == EACCES
                           ? tg_raise(TG_ERROR_IO, "%s is in use by another job", folder)
                           : tg_raise_errno("lock", path);
    close(descriptor);
    return status;
}

tg_status tg_lock_folder(const char *folder, tg_lock *lock) {
    if (lock->is_taken) return TG_OK;
    char *path = tg_text("%s/" TG_LOCK_FILE, folder);
    tg_status status = path ? lock_file(folder, path, lock) : TG_ERROR_MEMORY;
    free(path);
    return status;
}

void tg_unlock_folder(tg_lock *lock) {
    if (lock->is_taken) close(lock->descriptor);
    *lock = (tg_lock){0};
}
