/* The ranks' checks of each other, on more ranks than a host could start. A stand-in for MPI counts
 * the messages. */
#include "runtime/exec/ranks/relay.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { NOBODY = -1 };

/* What one rank has sent to one of its neighbours. */
typedef struct {
    sem_t is_offered, is_taken;
    const void *data;
    int64_t bytes;
    tg_heartbeat beat;
    bool has_beat;
} edge;

typedef struct {
    tg_tree tree;
    edge out[TG_MOST_NEIGHBOURS];
    int sent;
    bool is_right;
    pthread_t thread;
    tg_relay relay;
    int64_t checks;
    tg_heartbeat knows;
    bool has_left;
} made_up_rank;

static made_up_rank ranks[TG_MAX_RANKS];
static int rank_count;
static _Thread_local made_up_rank *self;

static edge *edge_between(int from, int to) {
    for (int n = 0; n < ranks[from].tree.neighbour_count; n++)
        if (ranks[from].tree.neighbours[n] == to) return &ranks[from].out[n];
    abort();
}

/* It waits for the receiver, as MPI may. */
static void send_to(tg_channel channel, const void *data, int64_t bytes, int to) {
    (void)channel;
    edge *out = edge_between(self->tree.rank, to);
    out->data = data;
    out->bytes = bytes;
    self->sent++;
    sem_post(&out->is_offered);
    sem_wait(&out->is_taken);
}

static void receive_from(tg_channel channel, void *data, int64_t bytes, int from) {
    (void)channel;
    edge *in = edge_between(from, self->tree.rank);
    sem_wait(&in->is_offered);
    if (in->bytes != bytes) abort();
    memcpy(data, in->data, (size_t)bytes);
    sem_post(&in->is_taken);
}

static tg_contact exchange(int nth, int peer, const tg_heartbeat *own, tg_heartbeat *heard) {
    edge *in = edge_between(peer, self->tree.rank), *out = &self->out[nth];
    bool is_in_contact = in->has_beat || (tg_is_last(heard) && !out->has_beat);
    if (in->has_beat) *heard = in->beat;
    in->has_beat = false;
    if (!out->has_beat && !tg_is_last(&out->beat)) {
        out->beat = *own;
        out->has_beat = true;
        self->sent++;
    }
    if (tg_is_last(heard) && !out->has_beat) return TG_HAVE_PARTED;
    return is_in_contact ? TG_IN_CONTACT : TG_NO_CONTACT;
}

static const tg_transport counting = {
    .send = send_to, .receive = receive_from, .exchange_heartbeats = exchange};

static void make_ranks(int count) {
    rank_count = count;
    for (int r = 0; r < count; r++) {
        tg_tree tree = tg_tree_for(r, count);
        ranks[r] = (made_up_rank){.tree = tree, .relay = tg_relay_for(tree), .checks = 5};
        for (int n = 0; n < tree.neighbour_count; n++) {
            sem_init(&ranks[r].out[n].is_offered, 0, 0);
            sem_init(&ranks[r].out[n].is_taken, 0, 0);
        }
    }
}

static int most_sent(void) {
    int most = 0;
    for (int r = 0; r < rank_count; r++)
        if (ranks[r].sent > most) most = ranks[r].sent;
    return most;
}

/* Stretches of ranks join up only if they are combined in order, and each once. */
static void join_stretches(void *earlier, const void *later) {
    int *own = earlier;
    const int *next = later;
    own[1] = own[1] == next[0] ? next[1] : NOBODY;
}

static void *make_three_calls(void *rank) {
    self = rank;
    int r = self->tree.rank, stretch[] = {r, r + 1}, spare[2], word = r == 0 ? 77 : 0;
    int own = 3 * r, all[1024];
    tg_tree_reduce(&self->tree, &counting, stretch, spare, sizeof stretch, join_stretches);
    tg_tree_broadcast(&self->tree, &counting, &word, sizeof word);
    tg_tree_gather(&self->tree, &counting, &own, all, sizeof own);
    self->is_right = stretch[0] == 0 && stretch[1] == rank_count && word == 77;
    for (int other = 0; other < rank_count; other++) self->is_right &= all[other] == 3 * other;
    return NULL;
}

static void no_rank_sends_more_for_a_call_among_more_ranks(void **state) {
    (void)state;
    static const int counts[] = {1, 2, 6, 8, 65, 1024};
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    for (size_t c = 0; c < sizeof counts / sizeof *counts; c++) {
        make_ranks(counts[c]);
        for (int r = 0; r < rank_count; r++)
            assert_int_equal(pthread_create(&ranks[r].thread, &small, make_three_calls, &ranks[r]),
                             0);
        for (int r = 0; r < rank_count; r++) pthread_join(ranks[r].thread, NULL);
        for (int r = 0; r < rank_count; r++) assert_true(ranks[r].is_right);
        print_message("%d ranks: at most %d messages for three calls\n", rank_count, most_sent());
        assert_in_range(most_sent(), 0, 14);
    }
    pthread_attr_destroy(&small);
}

/* Returns how many ranks have not left. */
static int beat(int times, int frozen) {
    int staying = 0;
    for (int turn = 0; turn < times * rank_count; turn++) {
        self = &ranks[turn % rank_count];
        if (self->tree.rank == frozen || self->has_left) continue;
        self->has_left = !tg_relay_exchange(&self->relay, &counting, self->checks);
        self->knows = tg_relay_beat(&self->relay, self->checks);
    }
    for (int r = 0; r < rank_count; r++) staying += !ranks[r].has_left;
    return staying;
}

static void no_rank_sends_more_heartbeats_among_more_ranks(void **state) {
    (void)state;
    for (int count = 8; count <= TG_MAX_RANKS; count *= 2) {
        make_ranks(count);
        beat(10, NOBODY);
        assert_in_range(most_sent(), 10, 50);
    }
}

/* The longest way through the tree of 4,096 ranks has 12 edges. */
enum { BEATS_TO_SPREAD = 14 };

static void all_ranks_learn_which_is_frozen_and_that_it_has_thawed(void **state) {
    (void)state;
    static const int frozen[] = {0, 1, 2, 2049, TG_MAX_RANKS - 1};
    make_ranks(TG_MAX_RANKS);
    for (size_t f = 0; f < sizeof frozen / sizeof *frozen; f++) {
        beat(BEATS_TO_SPREAD + 10, frozen[f]);
        for (int r = 0; r < rank_count; r++) {
            if (r == frozen[f]) continue;
            assert_int_equal(ranks[r].knows.silent, frozen[f]);
            assert_in_range(ranks[r].knows.silent_beats, 10, BEATS_TO_SPREAD + 11);
        }
        beat(BEATS_TO_SPREAD, NOBODY);
        for (int r = 0; r < rank_count; r++) assert_in_range(ranks[r].knows.silent_beats, 0, 2);
    }
}

static void all_ranks_wait_for_the_last_to_stop_and_know_which_it_is(void **state) {
    (void)state;
    make_ranks(TG_MAX_RANKS);
    for (int r = 0; r < rank_count; r++) ranks[r].checks = r == 3000 ? 5 : TG_ALL_CHECKS;
    assert_int_equal(beat(2 * BEATS_TO_SPREAD, NOBODY), rank_count);
    for (int r = 0; r < rank_count; r++) {
        assert_int_equal(ranks[r].knows.slowest, 3000);
        assert_in_range(ranks[r].knows.silent_beats, 0, 2);
    }
    ranks[3000].checks = TG_ALL_CHECKS;
    assert_int_equal(beat(2 * BEATS_TO_SPREAD, NOBODY), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_rank_sends_more_for_a_call_among_more_ranks),
        cmocka_unit_test(no_rank_sends_more_heartbeats_among_more_ranks),
        cmocka_unit_test(all_ranks_learn_which_is_frozen_and_that_it_has_thawed),
        cmocka_unit_test(all_ranks_wait_for_the_last_to_stop_and_know_which_it_is)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
