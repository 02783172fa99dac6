#include "runtime/exec/ranks/consistency.h"

#include "runtime/base/scope.h"
#include "runtime/exec/ranks/heartbeat.h"
#include "runtime/platform/journal.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The words of a check, which one reduction to the maximum answers. The ranks' keys are all equal
 * if the greatest is also the least, and the least is the complement of the greatest complement. */
enum { KEY, COMPLEMENT, HAS_FAILED, FIRST_VALUE, MOST_VALUES = 8, MOST_GATHERED = 1 << 20 };
enum { WORDS = FIRST_VALUE + MOST_VALUES };

/* What each rank tells the others once something has gone wrong. */
typedef struct {
    int rank;
    tg_purpose purpose;
    uint64_t fingerprint;
    tg_status status;
    char host[HOST_NAME_MAX + 1];
    char message[TG_MESSAGE_SIZE];
} rank_report;

/* The reports that matter among those of some consecutive ranks. */
typedef struct {
    rank_report first;
    rank_report first_unlike; /* in what it is about to do; like `first` if all are */
    rank_report first_failed; /* with TG_OK if none has */
    bool have_one_message;
} summary;

typedef struct {
    tg_status status;
    char message[TG_MESSAGE_SIZE + 128];
} verdict;

static const char *const purpose_names[] = {
    [TG_TO_START] = "starting",         [TG_TO_REPLAY] = "realizing",
    [TG_TO_READ] = "reading a tensor",  [TG_TO_AGREE] = "agreeing on values",
    [TG_TO_BROADCAST] = "broadcasting", [TG_TO_SHARE_STATUS] = "sharing a status",
    [TG_TO_LOAD] = "loading a tensor",  [TG_TO_GATHER] = "gathering",
    [TG_TO_TRACE] = "tracing",          [TG_TO_STOP] = "shutting down"};

static struct {
    /* Two threads must not make collective calls at once. With this lock, that mistake shows as
     * ranks that are out of step, and not as a crash. */
    pthread_mutex_t lock;
    verdict mismatch; /* TG_OK while the ranks keep in step */
} checks = {.lock = PTHREAD_MUTEX_INITIALIZER};

void tg_consistency_start(void) {
    checks.mismatch.status = TG_OK;
}

/* If the ranks differ, an error that this rank had earlier and has not cleared is the likely
 * reason, so that is reported too. */
static void fill_report(rank_report *own, bool ranks_differ) {
    gethostname(own->host, sizeof own->host - 1);
    if (own->status != TG_OK) {
        snprintf(own->message, sizeof own->message, "%s", tg_error_message());
        return;
    }
    if (!ranks_differ) return;
    tg_error_view earlier = tg_first_error_from(0);
    own->status = earlier.status;
    snprintf(own->message, sizeof own->message, "%s", earlier.message);
}

static bool are_in_step(const rank_report *a, const rank_report *b) {
    return a->purpose == b->purpose && a->fingerprint == b->fingerprint;
}

static void merge_summaries(void *earlier, const void *later) {
    summary *own = earlier;
    const summary *next = later;
    if (are_in_step(&own->first, &own->first_unlike))
        own->first_unlike =
            are_in_step(&own->first, &next->first) ? next->first_unlike : next->first;
    if (own->first_failed.status == TG_OK) own->first_failed = next->first_failed;
    own->have_one_message &=
        next->have_one_message && strcmp(own->first.message, next->first.message) == 0;
}

static void explain_difference(const rank_report *first, const rank_report *other, verdict *found) {
    int r = other->rank;
    found->status = TG_ERROR_STATE;
    if (other->purpose != first->purpose)
        snprintf(found->message, sizeof found->message,
                 "the ranks are out of step: rank %d on %s is %s, while rank 0 is %s", r,
                 other->host, purpose_names[other->purpose], purpose_names[first->purpose]);
    else if (first->purpose == TG_TO_REPLAY)
        snprintf(found->message, sizeof found->message,
                 "the plan of rank %d on %s differs from that of rank 0; all ranks need the same "
                 "program, options and arrays",
                 r, other->host);
    else
        snprintf(found->message, sizeof found->message,
                 "the ranks are out of step: rank %d on %s and rank 0 are both %s, but not alike",
                 r, other->host, purpose_names[first->purpose]);
}

static void judge(const summary *all, verdict *found) {
    const rank_report *failed = &all->first_failed;
    found->status = failed->status;
    if (failed->status == TG_OK)
        explain_difference(&all->first, &all->first_unlike, found);
    else if (all->have_one_message)
        snprintf(found->message, sizeof found->message, "%s", failed->message);
    else
        snprintf(found->message, sizeof found->message, "rank %d on %s: %s", failed->rank,
                 failed->host, failed->message);
}

static tg_status raise_on_all_ranks(tg_purpose purpose, uint64_t fingerprint, tg_status status,
                                    bool ranks_differ) {
    rank_report own = {
        .rank = tg_this_rank(), .purpose = purpose, .fingerprint = fingerprint, .status = status};
    fill_report(&own, ranks_differ);
    summary all = {own, own, own, true}, spare;
    tg_tree_reduce(tg_own_tree(), tg_peers, &all, &spare, sizeof all, merge_summaries);
    verdict found;
    judge(&all, &found);
    if (ranks_differ) checks.mismatch = found;
    return tg_raise(found.status, "%s", found.message);
}

static void keep_greater(void *earlier, const void *later) {
    int64_t *own = earlier;
    const int64_t *others = later;
    for (int w = 0; w < WORDS; w++)
        if (others[w] > own[w]) own[w] = others[w];
}

static tg_status check_locked(tg_purpose purpose, uint64_t fingerprint, tg_status own,
                              int64_t *values, size_t count) {
    if (checks.mismatch.status != TG_OK)
        return tg_raise(checks.mismatch.status, "%s", checks.mismatch.message);
    int64_t key = (int64_t)tg_fingerprint(tg_fingerprint(0, purpose), fingerprint);
    int64_t words[WORDS] = {key, ~key, own != TG_OK}, spare[WORDS];
    for (size_t v = 0; v < count; v++) words[FIRST_VALUE + v] = values[v];
    tg_tree_reduce(tg_own_tree(), tg_peers, words, spare, sizeof words, keep_greater);
    bool ranks_differ = words[KEY] != ~words[COMPLEMENT];
    if (ranks_differ || words[HAS_FAILED])
        return raise_on_all_ranks(purpose, fingerprint, own, ranks_differ);
    for (size_t v = 0; v < count; v++) values[v] = words[FIRST_VALUE + v];
    return TG_OK;
}

static tg_status check(tg_purpose purpose, uint64_t fingerprint, tg_status own, int64_t *values,
                       size_t count) {
    if (!tg_peers) return own;
    tg_activity before = tg_switch_activity(TG_WAITING);
    pthread_mutex_lock(&checks.lock);
    tg_watch_check(true);
    tg_status status = check_locked(purpose, fingerprint, own, values, count);
    tg_watch_check(false);
    pthread_mutex_unlock(&checks.lock);
    tg_switch_activity(before);
    return status;
}

tg_status tg_check_consistency(tg_purpose purpose, uint64_t fingerprint, tg_status own) {
    return check(purpose, fingerprint, own, NULL, 0);
}

tg_status tg_check_and_gather(tg_purpose purpose, const void *own, void *all, size_t bytes) {
    tg_status status = tg_check_consistency(purpose, bytes, TG_OK);
    if (!tg_peers)
        memmove(all, own, bytes);
    else if (status == TG_OK)
        tg_tree_gather(tg_own_tree(), tg_peers, own, all, (int64_t)bytes);
    return status;
}

tg_status tg_agree_on_max(int64_t *values, size_t count) {
    if (count > MOST_VALUES || (!values && count > 0))
        return tg_raise(TG_ERROR_ARGUMENT, "agree_on_max: needs a list of at most %d values",
                        MOST_VALUES);
    return check(TG_TO_AGREE, count, TG_OK, values, count);
}

tg_status tg_broadcast_to_ranks(void *data, size_t bytes) {
    if (!data && bytes > 0) return tg_raise(TG_ERROR_ARGUMENT, "broadcast: the data is NULL");
    tg_status status = tg_check_consistency(TG_TO_BROADCAST, bytes, TG_OK);
    if (tg_peers && status == TG_OK)
        tg_tree_broadcast(tg_own_tree(), tg_peers, data, (int64_t)bytes);
    return status;
}

tg_status tg_gather_from_ranks(const void *own, void *all, size_t bytes) {
    if (!own || !all || bytes > MOST_GATHERED)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "gather_from_ranks: needs two arrays, and at most 1 MiB");
    return tg_check_and_gather(TG_TO_GATHER, own, all, bytes);
}

tg_status tg_share_status(tg_status own) {
    return tg_check_consistency(TG_TO_SHARE_STATUS, 0, own);
}
