#include "runtime/platform/address_space.h"

#include "runtime/base/shape.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    OTHER_THREADS = 3,         /* such as the one that writes a checkpoint */
    FOR_EACH_WORKER = 8 << 20, /* its kernels' generated code and workspaces */
    GRAIN = 16 << 20           /* the result steers plans, so it must not follow every page */
};

/* The columns of /proc/self/statm. */
enum { ALL_PAGES = 0, DATA_PAGES = 5 };

typedef struct {
    int64_t all, data; /* bytes; the rest of them is files */
} mappings;

/* Both sizes come from one reading of the file, since workers may be allocating meanwhile. */
static mappings read_mappings(void) {
    char line[256] = "", *at = line;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file) return (mappings){0};
    if (!fgets(line, sizeof line, file)) *line = '\0';
    fclose(file);
    int64_t bytes[DATA_PAGES + 1];
    for (int c = 0; c <= DATA_PAGES; c++) bytes[c] = strtoll(at, &at, 10) * sysconf(_SC_PAGESIZE);
    return (mappings){bytes[ALL_PAGES], bytes[DATA_PAGES]};
}

static int64_t room_under(int resource, int64_t taken) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur >= INT64_MAX) return INT64_MAX;
    return (int64_t)limit.rlim_cur - taken;
}

/* Under `ulimit -v` alone, since -d does not count files. */
static int64_t room_for_tensors_and_files = INT64_MAX;

int64_t tg_address_space_left(void) {
    if (room_for_tensors_and_files == INT64_MAX) return INT64_MAX;
    mappings now = read_mappings();
    return tg_max64(room_for_tensors_and_files - (now.all - now.data), 0);
}

int64_t tg_address_space_for_plans(void) {
    int64_t room = tg_address_space_left() / GRAIN * GRAIN;
    return tg_max64(room - room / 10, 1);
}

static int64_t stack_bytes(void) {
    pthread_attr_t attributes;
    size_t bytes = 0;
    if (pthread_attr_init(&attributes) != 0) return 0;
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
    return (int64_t)bytes;
}

int64_t tg_reserve_address_space(int workers) {
    mappings now = read_mappings();
    int64_t for_threads =
        (workers + OTHER_THREADS) * stack_bytes() + (int64_t)workers * FOR_EACH_WORKER;
    room_for_tensors_and_files = room_under(RLIMIT_AS, now.data + for_threads);
    int64_t room = tg_min64(room_under(RLIMIT_AS, now.all + for_threads),
                            room_under(RLIMIT_DATA, now.data + for_threads));
    if (room == INT64_MAX) return room;
#ifdef M_ARENA_MAX
    /* glibc would map heaps of 64 MiB for each thread, and fill them only in part. */
    mallopt(M_ARENA_MAX, 1);
#endif
    return tg_max64(room / GRAIN * GRAIN, 0);
}
