#include "tests/product/allocation/failing_allocators.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { CALLERS = 3, MOST_FRAMES = 12, CHAIN_BITS = 20, MOST_SURVEYED = 1 << 16 };

static _Atomic enum { IDLE, SURVEYING, FAILING_ONCE, FAILING_FOR_GOOD } mode;
static atomic_int count, first_failing;
static atomic_bool known_chains[1 << CHAIN_BITS];
static bool firsts[MOST_SURVEYED];

void begin_survey(void) {
    memset(firsts, 0, sizeof firsts);
    count = 0;
    mode = SURVEYING;
}

bool is_first_of_its_kind(int number) {
    return number >= MOST_SURVEYED || firsts[number];
}

void begin_shortage(int number, bool lasts) {
    count = 0;
    first_failing = number;
    mode = lasts ? FAILING_FOR_GOOD : FAILING_ONCE;
}

int stop_counting(void) {
    mode = IDLE;
    return count;
}

/* Whether no allocation has yet come by way of these callers. The frames below `caller` are
 * skipped: they are this file's and a sanitizer's, and their number varies. */
static bool is_new_chain(const void *caller) {
    void *frames[MOST_FRAMES];
    int depth = backtrace(frames, MOST_FRAMES), first = 0;
    while (first < depth && frames[first] != caller) first++;
    uint64_t hash = 0;
    for (int f = first; f < depth && f < first + CALLERS; f++)
        hash = (hash + (uintptr_t)frames[f] - (uintptr_t)begin_survey) * 0x9E3779B97F4A7C15U;
    return !atomic_exchange(&known_chains[hash >> (64 - CHAIN_BITS)], true);
}

static bool fails(bool may_last, const void *caller) {
    if (mode == IDLE) return false;
    int number = ++count;
    if (mode == SURVEYING) {
        if (number < MOST_SURVEYED) firsts[number] = is_new_chain(caller);
        return false;
    }
    if (number < first_failing || (number > first_failing && (mode == FAILING_ONCE || !may_last)))
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP_WITH(may_last, type, name, failure, parameters, ...)                                  \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return fails(may_last, __builtin_return_address(0)) ? failure                              \
                                                            : __real_##name(__VA_ARGS__);          \
    }
#define WRAP(...) WRAP_WITH(true, __VA_ARGS__)

typedef int (*entry_filter)(const struct dirent *);
typedef int (*entry_order)(const struct dirent **, const struct dirent **);

WRAP(void *, malloc, NULL, (size_t size), size)
WRAP(void *, calloc, NULL, (size_t items, size_t size), items, size)
WRAP(void *, realloc, NULL, (void *old, size_t size), old, size)
WRAP(void *, reallocarray, NULL, (void *old, size_t items, size_t size), old, items, size)
WRAP(int, posix_memalign, ENOMEM, (void **to, size_t alignment, size_t size), to, alignment, size)
WRAP(char *, strdup, NULL, (const char *text), text)
WRAP(char *, strndup, NULL, (const char *text, size_t size), text, size)
WRAP(int, vasprintf, -1, (char **to, const char *format, va_list values), to, format, values)
WRAP(void *, tsearch, NULL, (const void *key, void **root, comparison_fn_t order), key, root, order)
WRAP(int, scandir, -1,
     (const char *path, struct dirent ***to, entry_filter keep, entry_order order), path, to, keep,
     order)
WRAP(FILE *, fopen, NULL, (const char *path, const char *how), path, how)
WRAP(FILE *, open_memstream, NULL, (char **to, size_t *size), to, size)
WRAP(void *, mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int file, off_t from),
     at, size, access, flags, file, from)
WRAP(int, pthread_create, ENOMEM,
     (pthread_t * thread, const pthread_attr_t *how, void *(*run)(void *), void *argument), thread,
     how, run, argument)
WRAP(int, starpu_malloc, -ENOMEM, (void **to, size_t size), to, size)
WRAP(uintptr_t, starpu_malloc_on_node_flags, 0, (unsigned node, size_t size, int flags), node, size,
     flags)
/* The runtime waits seconds before it gives up on a tile, so these fail only once. */
WRAP_WITH(false, uintptr_t, starpu_malloc_on_node, 0, (unsigned node, size_t size), node, size)

int __wrap_asprintf(char **to, const char *format, ...);
int __wrap_asprintf(char **to, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = __wrap_vasprintf(to, format, values);
    va_end(values);
    return length;
}

/* Syncing does nothing here, since thousands of attempts would otherwise wait for the disk. */
int __wrap_fsync(int file);
int __wrap_fsync(int file) {
    (void)file;
    return 0;
}
