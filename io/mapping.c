/* A mapped file shows whatever another program writes into it, and once it is cut short, a read
 * past its new end raises SIGBUS. So each mapping is listed with its file's state at the time. A
 * handler turns such a read into zeros and notes it, and the reader asks afterwards whether what
 * it has read can be trusted. */
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/mapping.h"
#include "io/support.h"

typedef struct {
    tg_bytes bytes;
    char *path;
    struct stat state;
    bool has_lost_pages;
} mapping;

/* No mapped byte is read under this lock, so the thread that faults never holds it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *mappings; /* a tree, by address */
static struct sigaction earlier_action;

static int compare_places(const void *first, const void *second) {
    const tg_bytes *a = first, *b = second;
    if ((uintptr_t)a->data + a->size <= (uintptr_t)b->data) return -1;
    return (uintptr_t)b->data + b->size <= (uintptr_t)a->data;
}

static mapping *find_locked(const void *address) {
    mapping **found = tfind(&(tg_bytes){address, 1}, &mappings, compare_places);
    return found ? *found : NULL;
}

static bool replace_with_zeros(const void *address) {
    pthread_mutex_lock(&lock);
    mapping *found = find_locked(address);
    if (found) found->has_lost_pages = true;
    bool is_replaced = found && mmap((void *)found->bytes.data, found->bytes.size, PROT_READ,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    pthread_mutex_unlock(&lock);
    return is_replaced;
}

/* A SIGBUS outside our mappings goes to whatever handled it before. */
static void on_bus_error(int number, siginfo_t *info, void *context) {
    bool is_fault = info->si_code > 0;
    if (is_fault && replace_with_zeros(info->si_addr)) return;
    if (earlier_action.sa_flags & SA_SIGINFO) {
        earlier_action.sa_sigaction(number, info, context);
        return;
    }
    sigaction(number, &earlier_action, NULL);
    if (!is_fault) raise(number); /* A real fault recurs when this returns. */
}

static void take_signal(void) {
    struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, replaced;
    sigaction(SIGBUS, &ours, &replaced);
    if (replaced.sa_sigaction != on_bus_error) earlier_action = replaced;
}

static void give_signal_back(void) {
    struct sigaction current;
    sigaction(SIGBUS, NULL, &current);
    if (current.sa_sigaction == on_bus_error) sigaction(SIGBUS, &earlier_action, NULL);
}

static tg_status enlist(const char *path, tg_bytes bytes, const struct stat *state) {
    mapping *entry = tg_zeroed(1, sizeof *entry + strlen(path) + 1);
    if (!entry) return TG_ERROR_MEMORY;
    *entry = (mapping){bytes, memcpy(entry + 1, path, strlen(path) + 1), *state, false};
    pthread_mutex_lock(&lock);
    bool is_first = !mappings, is_listed = tsearch(entry, &mappings, compare_places);
    if (is_first && is_listed) take_signal();
    pthread_mutex_unlock(&lock);
    if (is_listed) return TG_OK;
    free(entry);
    return tg_raise(TG_ERROR_MEMORY, "no memory to map %s", path);
}

tg_status tg_file_map_open(int descriptor, const char *path, tg_bytes *bytes) {
    struct stat file;
    if (fstat(descriptor, &file) != 0) return tg_raise_errno("read", path);
    if (!S_ISREG(file.st_mode))
        return tg_raise(TG_ERROR_IO, "cannot read %s: it is %s", path,
                        S_ISDIR(file.st_mode) ? "a folder" : "not a regular file");
    if (file.st_size == 0) return tg_raise(TG_ERROR_FORMAT, "%s: the file is empty", path);
    void *data = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) return tg_raise_errno("map", path);
    tg_status status = enlist(path, (tg_bytes){data, (size_t)file.st_size}, &file);
    if (status == TG_OK)
        *bytes = (tg_bytes){data, (size_t)file.st_size};
    else
        munmap(data, (size_t)file.st_size);
    return status;
}

tg_status tg_file_map(const char *path, tg_bytes *bytes) {
    *bytes = (tg_bytes){0};
    if (!path) return tg_raise(TG_ERROR_ARGUMENT, "the path to read is NULL");
    /* Without O_NONBLOCK, a pipe that nobody writes would hang here. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return tg_raise_errno("read", path);
    tg_status status = tg_file_map_open(descriptor, path, bytes);
    close(descriptor);
    return status;
}

void tg_file_unmap(tg_bytes *bytes) {
    if (!bytes->data) return;
    pthread_mutex_lock(&lock);
    mapping *found = find_locked(bytes->data);
    tdelete(bytes, &mappings, compare_places);
    if (!mappings) give_signal_back();
    pthread_mutex_unlock(&lock);
    if (found && found->has_lost_pages)
        tg_raise(TG_ERROR_IO, "%s was cut short or became unreadable while in use", found->path);
    free(found);
    munmap((void *)bytes->data, bytes->size);
    *bytes = (tg_bytes){0};
}

void tg_file_forget(tg_bytes part) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), start = (uintptr_t)part.data / page * page;
    madvise((void *)start, (uintptr_t)part.data + part.size - start, MADV_DONTNEED);
}

static bool is_same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A writer can put the time of modification back, as cp -p does, but not that of the last change.
 * That one also moves for a new link, mode or owner, which leave the content alone. */
static bool was_written(const struct stat *then, const struct stat *now) {
    bool has_other_cause = then->st_nlink != now->st_nlink || then->st_mode != now->st_mode ||
                           then->st_uid != now->st_uid || then->st_gid != now->st_gid;
    return then->st_size != now->st_size || !is_same_time(then->st_mtim, now->st_mtim) ||
           (!is_same_time(then->st_ctim, now->st_ctim) && !has_other_cause);
}

static mapping *find(tg_bytes part) {
    pthread_mutex_lock(&lock);
    mapping *found = part.size ? find_locked(part.data) : NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

/* NULL if nothing has happened to the file. */
static const char *change_of(mapping *file, tg_file_watch watch) {
    struct stat now;
    bool exists = stat(file->path, &now) == 0;
    const char *change = NULL;
    pthread_mutex_lock(&lock);
    if (!exists || now.st_ino != file->state.st_ino || now.st_dev != file->state.st_dev) {
        if (watch == TG_WATCH_PATH) change = exists ? "was replaced" : "was moved or removed";
    } else if (was_written(&file->state, &now)) {
        change = now.st_size < file->state.st_size ? "was cut short" : "was changed";
    } else {
        file->state = now;
    }
    if (!change && file->has_lost_pages) change = "was cut short or became unreadable";
    pthread_mutex_unlock(&lock);
    return change;
}

bool tg_file_has_changed(tg_bytes part, tg_file_watch watch) {
    mapping *file = find(part);
    return file && change_of(file, watch);
}

tg_status tg_file_check(tg_bytes part, tg_file_watch watch) {
    mapping *file = find(part);
    const char *change = file ? change_of(file, watch) : NULL;
    return change ? tg_raise(TG_ERROR_IO, "%s %s while in use", file->path, change) : TG_OK;
}

tg_status tg_scope_pass_reading(tg_scope scope, tg_bytes file, const char *path) {
    if (!tg_file_has_changed(file, TG_WATCH_CONTENT)) return tg_scope_pass_in(scope, path);
    tg_scope_end(scope);
    return tg_raise(TG_ERROR_IO, "%s was changed while it was being read", path);
}
