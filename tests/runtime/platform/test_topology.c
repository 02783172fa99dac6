/* Where workers are bound, on machines that hwloc makes up. */
#include "runtime/platform/binding.h"
#include "runtime/platform/numa.h"
#include "tests/support/suite.h"

#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <tilegrad/policy.h>
#include <unistd.h>

/* Thread t is on core t / 2, which is under the cache t / 8 of the NUMA node t / 16. */
#define TWO_SOCKETS "package:2 [numa(memory=8GB)] l3:2 core:4 pu:2"

static int expected_distance(unsigned a, unsigned b) {
    return a == b ? 0 : a / 2 == b / 2 ? 1 : a / 8 == b / 8 ? 2 : a / 16 == b / 16 ? 3 : 4;
}

static tg_topology read_topology(const char *description) {
    tg_topology topology;
    setenv("HWLOC_SYNTHETIC", description, 1);
    assert_int_equal(tg_topology_read(&topology), TG_OK);
    return topology;
}

/* As if the process had started on that core. */
static tg_topology two_sockets_from(unsigned core) {
    tg_topology topology = read_topology(TWO_SOCKETS);
    for (unsigned t = 0; t < 32; t++) topology.threads[t] = (core + 1 + t) % 16 * 2 + t / 16;
    return topology;
}

static void expect_threads(const tg_topology *topology, const tg_device *gpus, int gpu_count,
                           const unsigned *expected, int count) {
    unsigned threads[64];
    tg_choose_threads(topology, gpus, gpu_count, count - gpu_count, threads, COUNT(threads));
    for (int w = 0; w < count; w++) assert_int_equal(threads[w], expected[w]);
}
#define EXPECT_THREADS(topology, gpus, gpu_count, ...)                                             \
    expect_threads(topology, gpus, gpu_count, (unsigned[]){__VA_ARGS__},                           \
                   COUNT(((unsigned[]){__VA_ARGS__})))

TEST(distances_follow_the_tree) {
    tg_topology topology = read_topology(TWO_SOCKETS);
    for (unsigned a = 0; a < 32; a++)
        for (unsigned b = 0; b < 32; b++)
            assert_int_equal(tg_thread_distance(&topology, a, b), expected_distance(a, b));
}

/* Three cores on the first socket and one on the second. */
TEST(a_large_block_is_divided_among_the_cores_nodes) {
    const size_t MIB = 1 << 20;
    tg_topology topology = read_topology(TWO_SOCKETS);
    int nodes[4];
    for (unsigned core = 0; core < 4; core++)
        nodes[core] = tg_node_of_thread(&topology, 10 + 2 * core);
    tg_note_cores_nodes(nodes, 3);
    assert_false(tg_spans_nodes(8 * MIB));
    tg_note_cores_nodes(nodes, 4);
    assert_true(tg_spans_nodes(8 * MIB) && !tg_spans_nodes(4096));
    const tg_numa_stretch expected[] = {{0, 6 * MIB, 0}, {6 * MIB, 8 * MIB + 256, 1}};
    tg_numa_stretch stretch = {0};
    for (size_t s = 0; s < COUNT(expected); s++) {
        assert_true(tg_next_numa_stretch(8 * MIB + 256, &stretch));
        assert_int_equal(stretch.start, expected[s].start);
        assert_int_equal(stretch.end, expected[s].end);
        assert_int_equal(stretch.node, expected[s].node);
    }
    assert_false(tg_next_numa_stretch(8 * MIB + 256, &stretch));
}

static int policy_at(const void *address) {
    int policy = -1;
    syscall(SYS_get_mempolicy, &policy, NULL, 0UL, address, (unsigned long)MPOL_F_ADDR);
    return policy;
}

/* Every host has node 0, but few have node 1. */
TEST(linux_is_told_where_a_blocks_pages_belong) {
    enum { BYTES = 8 << 20 };
    const int nodes[] = {0, 1};
    int own_policy = -1;
    syscall(SYS_get_mempolicy, &own_policy, NULL, 0UL, NULL, 0UL);
    if (own_policy != MPOL_DEFAULT) skip();
    tg_note_cores_nodes(nodes, 2);
    char *block = tg_map_near_cores(BYTES);
    assert_non_null(block);
    assert_int_equal(policy_at(block), MPOL_PREFERRED);
    block[0] = block[BYTES - 1] = 1;
    tg_settle_mapping(block, BYTES);
    assert_int_equal(policy_at(block), MPOL_DEFAULT);
    assert_int_equal(munmap(block, BYTES), 0);
}

TEST(sharing_ends_with_the_last_cache_or_the_numa_node) {
    const struct {
        const char *machine;
        unsigned first_not_shared;
    } cases[] = {{TWO_SOCKETS, 8},
                 {"package:1 l3:1 group:2 [numa(memory=8GB)] l2:3 core:1 pu:2", 6},
                 {"package:2 [numa(memory=8GB)] core:5 pu:1", 5}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        tg_topology topology = read_topology(cases[c].machine);
        unsigned first = cases[c].first_not_shared;
        assert_true(tg_thread_distance(&topology, 0, first - 1) <= topology.shared_distance);
        assert_true(tg_thread_distance(&topology, 0, first) > topology.shared_distance);
    }
}

TEST(a_small_job_stays_near_the_caller_and_off_its_core) {
    tg_topology topology = two_sockets_from(6);
    EXPECT_THREADS(&topology, NULL, 0, 8, 10, 14);
    EXPECT_THREADS(&topology, NULL, 0, 0, 2, 4, 6, 8, 10, 14);
}

TEST(a_core_is_shared_only_when_all_are_taken) {
    tg_topology topology = two_sockets_from(6);
    EXPECT_THREADS(&topology, NULL, 0, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    topology = read_topology("package:1 core:2 pu:2");
    EXPECT_THREADS(&topology, NULL, 0, 0, 2, 3);
    EXPECT_THREADS(&topology, NULL, 0, 0, 1, 2, 2, 3);
}

TEST(a_gpu_is_driven_from_a_core_beside_it) {
    tg_topology topology = two_sockets_from(1);
    for (int t = 0; t < 32; t++) topology.near_gpus[t] = t < 16 ? 1 << 3 : 1 << 0 | 1 << 5;
    const tg_device gpus[] = {{.index = 0}, {.index = 3}, {.index = 5}};
    EXPECT_THREADS(&topology, gpus, 3, 16, 4, 18, 0, 6);
}

TEST(starpu_numbers_the_workers_along_the_tree) {
    setenv("HWLOC_SYNTHETIC", TWO_SOCKETS, 1);
    for (int cpus = 16; cpus <= 32; cpus *= 2) {
        tg_init_options options = tg_init_defaults();
        options.cpus = cpus;
        options.gpus = 0;
        assert_int_equal(tg_init(&options), TG_OK);
        for (int a = 0; a < cpus; a++) {
            assert_int_equal(starpu_worker_get_bindid(a), a * 32 / cpus);
            for (int b = 0; b < cpus; b++)
                assert_int_equal(tg_worker_distance(a, b),
                                 expected_distance(a * 32 / cpus, b * 32 / cpus));
        }
        assert_int_equal(tg_worker_distance(0, cpus), -1);
        tg_shutdown();
    }
}

TEST(the_most_workers_share_a_step) {
    setenv("HWLOC_SYNTHETIC", "package:2 [numa(memory=8GB)] l3:16 core:8 pu:1", 1);
    tg_init_options options = tg_init_defaults();
    options.gpus = 0;
    options.split = 256;
    assert_int_equal(tg_init(&options), TG_OK);
    assert_int_equal(tg_count(TG_COUNT_CPU_WORKERS), 256);
    for (int step = 0; step < 3; step++) {
        tg_tensor *ones = tg_ones(TG_SHAPE(512, 8), TG_F32);
        assert_true(tg_item(tg_sum(tg_add_scalar(ones, step))) == 4096 * (step + 1));
    }
    assert_true(tg_count(TG_COUNT_TASKS_SUBMITTED) >= 3 * 256);
    tg_shutdown();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(distances_follow_the_tree),
        cmocka_unit_test(a_large_block_is_divided_among_the_cores_nodes),
        cmocka_unit_test(linux_is_told_where_a_blocks_pages_belong),
        cmocka_unit_test(sharing_ends_with_the_last_cache_or_the_numa_node),
        cmocka_unit_test(a_small_job_stays_near_the_caller_and_off_its_core),
        cmocka_unit_test(a_core_is_shared_only_when_all_are_taken),
        cmocka_unit_test(a_gpu_is_driven_from_a_core_beside_it),
        cmocka_unit_test(starpu_numbers_the_workers_along_the_tree),
        cmocka_unit_test(the_most_workers_share_a_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
