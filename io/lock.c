/* A lease is a held lock: the open lock file, and the thread that rewrites its line every second.
 * lock.h explains why the kernel's lock is not enough. */
#include "io/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "io/file.h"
#include "io/support.h"

enum {
    RENEWAL_SECONDS = 1,
    LOOKS = 100,
    LOOK_MICROSECONDS = 100000,
    SETTLING_MICROSECONDS = 20000
};

/* The lock file's one line: "PID HOST BOOT PID-NAMESPACE #COUNT". All before the # identifies the
 * holder. */
typedef struct {
    char text[256];
} record;

typedef struct tg_lease {
    char *folder, *path;
    int descriptor;
    record name;
    pthread_t thread;
    sem_t ending;
    atomic_bool was_lost;
} lease;

/* A file's first line, or an empty one if there is no file. It is opened anew each time, which
 * makes a network file system ask its server and not its cache. */
static record read_line(const char *path) {
    record found = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return found;
    if (read(descriptor, found.text, sizeof found.text - 1) < 0) *found.text = '\0';
    close(descriptor);
    found.text[strcspn(found.text, "\n")] = '\0';
    return found;
}

static record own_name(void) {
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    record boot = read_line("/proc/sys/kernel/random/boot_id"), name;
    snprintf(name.text, sizeof name.text, "%d %s %.36s %llu #", (int)getpid(), host, boot.text,
             (unsigned long long)pid_namespace.st_ino);
    return name;
}

static bool is_of_another(const lease *self, const record *found) {
    return strchr(found->text, '#') &&
           strncmp(found->text, self->name.text, strlen(self->name.text)) != 0;
}

static bool is_lost(const lease *self) {
    record found = read_line(self->path);
    return is_of_another(self, &found);
}

/* A write may fail, as on a full disk. The kernel's lock still holds, and the job's own files will
 * report the cause. */
static void write_record(const lease *self, long long count) {
    char line[sizeof(record) + 32];
    int length = snprintf(line, sizeof line, "%s%lld\n", self->name.text, count);
    if (pwrite(self->descriptor, line, (size_t)length, 0) == length) fdatasync(self->descriptor);
}

static void *renew(void *argument) {
    lease *self = argument;
    for (long long count = 1;; count++) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += RENEWAL_SECONDS;
        if (sem_clockwait(&self->ending, CLOCK_MONOTONIC, &until) == 0) return NULL;
        self->was_lost = is_lost(self);
        if (self->was_lost) return NULL;
        write_record(self, count);
    }
}

/* Only for a process of this node and PID namespace can the kernel tell whether it is still
 * alive. */
static bool is_of_this_node(const lease *self, const record *holder) {
    const char *own = strchr(self->name.text, ' '), *other = strchr(holder->text, ' ');
    return own && other && strncmp(other, own, strlen(own)) == 0;
}

static bool has_died(const record *holder) {
    return kill((pid_t)strtol(holder->text, NULL, 10), 0) != 0 && errno == ESRCH;
}

static tg_status refuse(const lease *self, const record *holder) {
    const char *host = strchr(holder->text, ' ');
    if (!host) return tg_raise(TG_ERROR_IO, "%s is in use by another job", self->folder);
    return tg_raise(TG_ERROR_IO, "%s is in use by another job (process %ld on %.*s)", self->folder,
                    strtol(holder->text, NULL, 10), (int)strcspn(host + 1, " "), host + 1);
}

/* Watches another holder's line for up to ten seconds, and refuses the folder if its count changes.
 * A time stamp would not do, since the nodes' clocks may differ. */
static tg_status wait_out_holder(const lease *self) {
    record holder = read_line(self->path);
    for (int look = 0; look < LOOKS && is_of_another(self, &holder); look++) {
        if (is_of_this_node(self, &holder) && has_died(&holder)) break;
        usleep(LOOK_MICROSECONDS);
        record now = read_line(self->path);
        if (is_of_another(self, &now) && strcmp(now.text, holder.text) != 0)
            return refuse(self, &now);
        holder = now;
    }
    return TG_OK;
}

/* Unlike flock, fcntl's locks reach the other nodes on most shared file systems. */
static tg_status lock_in_kernel(const lease *self) {
    if (fcntl(self->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 ||
        errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP)
        return TG_OK;
    if (errno != EAGAIN && errno != EACCES) return tg_raise_errno("lock", self->path);
    record holder = read_line(self->path);
    return refuse(self, &holder);
}

static tg_status check_lease(const lease *self) {
    record holder = read_line(self->path);
    return self->was_lost || is_of_another(self, &holder) ? refuse(self, &holder) : TG_OK;
}

static tg_status take(lease *self) {
    self->descriptor = open(self->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (self->descriptor < 0) return tg_raise_errno("open", self->path);
    tg_status status = lock_in_kernel(self);
    if (status == TG_OK) status = wait_out_holder(self);
    if (status != TG_OK) return status;
    /* Of two jobs that start together, the one that writes last keeps the folder. */
    write_record(self, 0);
    usleep(SETTLING_MICROSECONDS);
    status = check_lease(self);
    if (status != TG_OK) return status;
    errno = pthread_create(&self->thread, NULL, renew, self);
    return errno == 0 ? TG_OK : tg_raise_errno("start a thread to keep", self->path);
}

static void free_lease(lease *self) {
    if (self->descriptor >= 0) close(self->descriptor);
    sem_destroy(&self->ending);
    free(self->folder);
    free(self->path);
    free(self);
}

tg_status tg_lock_folder(const char *folder, tg_lock *lock) {
    if (lock->lease) return TG_OK;
    lease *self = tg_zeroed(1, sizeof *self);
    if (!self) return TG_ERROR_MEMORY;
    *self = (lease){tg_text("%s", folder), tg_text("%s/" TG_LOCK_FILE, folder), .descriptor = -1,
                    .name = own_name()};
    sem_init(&self->ending, 0, 0);
    tg_status status = self->folder && self->path ? take(self) : TG_ERROR_MEMORY;
    if (status == TG_OK)
        lock->lease = self;
    else
        free_lease(self);
    return status;
}

tg_status tg_check_lock(const tg_lock *lock) {
    return lock->lease ? check_lease(lock->lease) : TG_OK;
}

bool tg_lock_was_lost(const tg_lock *lock) {
    return lock->lease && lock->lease->was_lost;
}

bool tg_folder_seems_locked(const char *folder) {
    lease onlooker = {.path = tg_text("%s/" TG_LOCK_FILE, folder), .name = own_name()};
    struct stat file;
    bool is_fresh = onlooker.path && stat(onlooker.path, &file) == 0 && file.st_size > 0 &&
                    time(NULL) - file.st_mtime <= LOOKS * LOOK_MICROSECONDS / 1000000;
    record holder = is_fresh ? read_line(onlooker.path) : (record){0};
    free(onlooker.path);
    return is_fresh && !(is_of_this_node(&onlooker, &holder) && has_died(&holder));
}

void tg_unlock_folder(tg_lock *lock) {
    lease *self = lock->lease;
    *lock = (tg_lock){0};
    if (!self) return;
    sem_post(&self->ending);
    pthread_join(self->thread, NULL);
    /* Emptying the file shows that the folder is free, so the next job need not wait ten
     * seconds. */
    if (!is_lost(self) && ftruncate(self->descriptor, 0) == 0) fdatasync(self->descriptor);
    free_lease(self);
}
