#include "runtime/exec/ranks/network.h"

#include "runtime/base/c_locale.h"
#include "runtime/base/error.h"
#include "runtime/exec/ranks/consistency.h"
#include "runtime/platform/wait.h"

#include <math.h>
#include <stdlib.h>

/* The rate is timed on ever larger messages, until one takes this long or is a whole chunk. */
#define LONG_ENOUGH_SECONDS 4e-3
enum { FIRST_BYTES = 64 << 10, LATENCY_ROUNDS = 16, RATE_ROUNDS = 3, NO_MORE = -1 };

static double nearest_by_fours(double measured, double usual) {
    return ldexp(usual, 2 * (int)lround(log2(measured / usual) / 2));
}

/* A message waits for the polling thread at each end, so less than the usual time is not real. */
void tg_round_network(tg_machine *machine, double rate, double time) {
    machine->network_rate = nearest_by_fours(rate, TG_USUAL_NETWORK_RATE);
    machine->network_time =
        nearest_by_fours(fmax(time, TG_USUAL_NETWORK_TIME), TG_USUAL_NETWORK_TIME);
}

/* The least time to send so many bytes and hear that they have arrived. */
static double round_trip(int far_rank, const char *block, int64_t bytes, int rounds) {
    double least = INFINITY;
    for (int round = 0; round < rounds; round++) {
        double start = tg_now();
        tg_peers->send(TG_DIRECTLY, &bytes, sizeof bytes, far_rank);
        tg_peers->send(TG_DIRECTLY, block, bytes, far_rank);
        tg_peers->receive(TG_DIRECTLY, &bytes, sizeof bytes, far_rank);
        least = fmin(least, tg_now() - start);
    }
    return least;
}

static void answer_round_trips(char *block) {
    for (int64_t bytes = 0;;) {
        tg_peers->receive(TG_DIRECTLY, &bytes, sizeof bytes, 0);
        if (bytes == NO_MORE) return;
        tg_peers->receive(TG_DIRECTLY, block, bytes, 0);
        tg_peers->send(TG_DIRECTLY, &bytes, sizeof bytes, 0);
    }
}

static void measure(tg_machine *machine, int far_rank, const char *block) {
    double empty = round_trip(far_rank, block, 0, LATENCY_ROUNDS), full = 0;
    int64_t bytes = FIRST_BYTES / 4;
    while (full - empty < LONG_ENOUGH_SECONDS && bytes < TG_MOST_CHUNK_BYTES) {
        bytes *= 4;
        full = round_trip(far_rank, block, bytes, RATE_ROUNDS);
    }
    tg_round_network(machine, (double)bytes / fmax(full - empty, full / 2), empty / 2);
}

static tg_status read_figures(tg_machine *machine, const char *text) {
    locale_t callers = tg_use_c_locale();
    char *end;
    double gigabytes = strtod(text, &end);
    double microseconds = *end == ',' ? strtod(end + 1, &end) : 0;
    uselocale(callers);
    if (*end || !(gigabytes >= 1e-6 && gigabytes <= 1e6) ||
        !(microseconds >= 1e-3 && microseconds <= 1e7))
        return tg_raise(TG_ERROR_ARGUMENT,
                        "TILEGRAD_NETWORK is \"%s\"; it takes GB/s and microseconds, as in 10,20",
                        text);
    machine->network_rate = gigabytes * 1e9;
    machine->network_time = microseconds / 1e6;
    return TG_OK;
}

tg_status tg_find_network(tg_machine *machine, int far_rank) {
    int rank = tg_this_rank();
    const char *given = rank == 0 ? getenv("TILEGRAD_NETWORK") : NULL;
    bool is_given = given && *given;
    if (is_given && read_figures(machine, given) != TG_OK) return TG_ERROR_ARGUMENT;
    bool takes_part = far_rank > 0 && (rank == 0 || rank == far_rank);
    char *block = takes_part ? calloc(1, TG_MOST_CHUNK_BYTES) : NULL;
    if (takes_part && !block) return tg_raise_out_of_memory();
    /* A rank that has failed is at a later check, whose fingerprint must differ from this one. */
    tg_status status =
        tg_check_consistency(TG_TO_START, tg_fingerprint(1, (uint64_t)far_rank), TG_OK);
    if (status == TG_OK && takes_part && rank == 0) {
        if (!is_given) measure(machine, far_rank, block);
        tg_peers->send(TG_DIRECTLY, &(int64_t){NO_MORE}, sizeof(int64_t), far_rank);
    } else if (status == TG_OK && takes_part) {
        answer_round_trips(block);
    }
    free(block);
    double figures[] = {machine->network_rate, machine->network_time};
    if (status == TG_OK) status = tg_broadcast_to_ranks(figures, sizeof figures);
    machine->network_rate = figures[0];
    machine->network_time = figures[1];
    return status;
}
