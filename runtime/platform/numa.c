#include "runtime/platform/numa.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <starpu.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Smaller blocks stay in the cores' caches, or are not spread over them all. */
enum { LEAST_BYTES = 1 << 20, MOST_NODES = 1024, WORD_BITS = sizeof(unsigned long) * CHAR_BIT };

static struct {
    int count;
    int nodes[STARPU_NMAXWORKERS];
    bool are_on_several;
} cores;

void tg_note_cores_nodes(const int *nodes, int count) {
    cores.count = count;
    cores.are_on_several = false;
    for (int core = 0; core < count; core++) {
        cores.nodes[core] = nodes[core];
        cores.are_on_several |= nodes[core] != nodes[0];
    }
}

bool tg_spans_nodes(size_t bytes) {
    return cores.are_on_several && bytes >= LEAST_BYTES;
}

static size_t end_of_share(size_t bytes, int core) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return core == cores.count - 1 ? bytes
                                   : bytes * (size_t)(core + 1) / (size_t)cores.count / page * page;
}

bool tg_next_numa_stretch(size_t bytes, tg_numa_stretch *stretch) {
    int core = 0;
    while (core < cores.count && end_of_share(bytes, core) <= stretch->end) core++;
    if (core == cores.count) return false;
    while (core + 1 < cores.count && cores.nodes[core + 1] == cores.nodes[core]) core++;
    *stretch = (tg_numa_stretch){stretch->end, end_of_share(bytes, core), cores.nodes[core]};
    return true;
}

/* A policy that the user has set, with numactl for one, is left in force. */
static bool has_own_policy(void) {
    int policy = MPOL_DEFAULT;
    syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL);
    return policy != MPOL_DEFAULT;
}

/* A container may forbid mbind, or the node. The pages are then placed as they would have been. */
void *tg_map_near_cores(size_t bytes) {
    char *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block == MAP_FAILED) return NULL;
    madvise(block, bytes, MADV_HUGEPAGE);
    if (has_own_policy()) return block;
    for (tg_numa_stretch stretch = {0}; tg_next_numa_stretch(bytes, &stretch);) {
        if (stretch.node >= MOST_NODES) continue;
        unsigned long mask[MOST_NODES / WORD_BITS] = {0};
        mask[stretch.node / WORD_BITS] = 1UL << stretch.node % WORD_BITS;
        syscall(SYS_mbind, block + stretch.start, stretch.end - stretch.start, MPOL_PREFERRED, mask,
                (unsigned long)MOST_NODES + 1, 0U);
    }
    return block;
}

void tg_settle_mapping(void *block, size_t bytes) {
    syscall(SYS_mbind, block, bytes, MPOL_DEFAULT, NULL, 0UL, 0U);
}
