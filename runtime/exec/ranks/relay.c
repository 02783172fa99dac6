#include "runtime/exec/ranks/relay.h"

enum { NO_NEIGHBOUR = -1 };

tg_relay tg_relay_for(tg_tree tree) {
    tg_relay relay = {.tree = tree};
    for (int n = 0; n < tree.neighbour_count; n++) relay.heard[n].slowest = tree.neighbours[n];
    return relay;
}

static void note_silence(tg_heartbeat *sum, int rank, int64_t beats) {
    if (beats <= sum->silent_beats) return;
    sum->silent = rank;
    sum->silent_beats = beats;
}

/* Of this rank, and of those beyond each neighbour but one. News never returns to where it came
 * from, so none outlives its cause. */
static tg_heartbeat sum_up(const tg_relay *relay, int64_t checks, int left_out) {
    tg_heartbeat sum = {.checks = checks, .slowest = relay->tree.rank};
    for (int n = 0; n < relay->tree.neighbour_count; n++) {
        if (n == left_out) continue;
        const tg_heartbeat *heard = &relay->heard[n];
        if (heard->checks < sum.checks) {
            sum.checks = heard->checks;
            sum.slowest = heard->slowest;
        }
        note_silence(&sum, relay->tree.neighbours[n], relay->silent_beats[n]);
        /* Nothing follows a last heartbeat that could take back what it says. */
        if (!tg_is_last(heard)) note_silence(&sum, heard->silent, heard->silent_beats);
    }
    return sum;
}

bool tg_relay_exchange(tg_relay *relay, const tg_transport *transport, int64_t checks) {
    bool goes_on = false;
    for (int n = 0; n < relay->tree.neighbour_count; n++) {
        tg_heartbeat own = sum_up(relay, checks, n);
        tg_contact contact =
            transport->exchange_heartbeats(n, relay->tree.neighbours[n], &own, &relay->heard[n]);
        if (contact != TG_NO_CONTACT) relay->silent_beats[n] = 0;
        goes_on |= contact != TG_HAVE_PARTED;
    }
    return goes_on;
}

tg_heartbeat tg_relay_beat(tg_relay *relay, int64_t checks) {
    for (int n = 0; n < relay->tree.neighbour_count; n++) relay->silent_beats[n]++;
    return sum_up(relay, checks, NO_NEIGHBOUR);
}
