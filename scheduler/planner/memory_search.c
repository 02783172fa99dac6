/* For each mesh shape and each degree of activation checkpointing, this halves the micro-batch for
 * as long as that helps. It goes through those choices either with all state on the GPUs or with
 * all of it on the host, and seldom with both.
 *
 * Only a finished plan shows how much room the GPUs have left for state. So in the end the few most
 * promising attempts that update on the host are made again, with that room filled. */
#include "scheduler/planner/memory_search.h"

#include <float.h>
#include <math.h>

/* State that takes more than this share of a GPU leaves too little even for its own gradients. */
#define MOST_FOR_STATE 0.7

/* How much slower than the best an attempt may be, for its variations to be worth trying. */
#define WITHIN_REACH 0.25

enum { MOST_FILLED = 2 };

typedef struct {
    tg_strategy strategy; /* with its room for state */
    double hope;          /* the duration that it may then have */
} candidate;

typedef struct {
    tg_strategy strategy;
    tg_verdict verdict;
} outcome;

typedef struct {
    tg_search *search;
    bool updates_on_host;
    int candidate_count;
    candidate candidates[MOST_FILLED + 1]; /* from the most promising on */
    outcome quickest[TG_RECOMPUTE_COUNT];  /* of those that fit; the duration is 0 if none does */
} sweep;

/* The most by which keeping a share of the state on the GPUs could shorten the step: that share of
 * the cores' work and of the gradients' way to them. */
static double gain_from_keeping(const sweep *self, tg_verdict found, double share) {
    /* Under Adam, a gradient is a third as large as its weight's state. */
    double sending = tg_host_transfer_time(self->search->options->machine->devices,
                                           (double)found.homes.movable / 3);
    return fmin(share * (found.busiest_cores + sending), found.unstalled - found.busiest_gpu);
}

static bool has_room_for_state(const sweep *self, tg_homes homes) {
    return homes.uses_host && !self->search->options->updates_on_host &&
           (double)homes.room_left > TG_NEGLIGIBLE * (double)homes.movable;
}

/* The duration that the attempt may have once its room is filled. */
static double hope_of(const sweep *self, tg_verdict found) {
    if (!has_room_for_state(self, found.homes)) return found.duration;
    double share = fmin((double)found.homes.room_left / (double)found.homes.movable, 1);
    return found.duration - gain_from_keeping(self, found, share);
}

static void note_if_quickest(sweep *self, tg_strategy strategy, tg_verdict found) {
    outcome *quickest = &self->quickest[strategy.recompute];
    if (found.fullness <= 1 &&
        (quickest->verdict.duration == 0 || found.duration < quickest->verdict.duration))
        *quickest = (outcome){strategy, found};
}

static tg_verdict try_and_note(sweep *self, tg_strategy strategy) {
    tg_verdict found = tg_try_strategy(self->search, strategy);
    note_if_quickest(self, strategy, found);
    if (!has_room_for_state(self, found.homes)) return found;
    strategy.room_for_state = found.homes.room_left;
    /* What does not fit with room on the GPUs is too much for the host, so more room is better. */
    double hope =
        found.fullness <= 1 ? hope_of(self, found) : DBL_MAX / (double)found.homes.room_left;
    int place = self->candidate_count;
    for (; place > 0 && hope < self->candidates[place - 1].hope; place--)
        self->candidates[place] = self->candidates[place - 1];
    self->candidates[place] = (candidate){strategy, hope};
    self->candidate_count += self->candidate_count < MOST_FILLED;
    return found;
}

/* State on a GPU spares PCIe and the host's memory. So a plan that has filled its room need not be
 * quicker than the same plan without that, as long as it is no slower. Nor need it be quicker than
 * one that recomputes more. */
static void fill_rooms(sweep *self) {
    tg_search *search = self->search;
    tg_strategy unfilled = search->best.strategy;
    unfilled.room_for_state = search->best.homes.room_left;
    bool is_pending = has_room_for_state(self, search->best.homes);
    if (is_pending) tg_try_for_gain(search, unfilled, -TG_NEGLIGIBLE);
    for (const candidate *c = self->candidates; c < self->candidates + self->candidate_count; c++) {
        if (is_pending && c->strategy.room_for_state == unfilled.room_for_state) continue;
        double least_gain = c->strategy.recompute < search->best.strategy.recompute ? -TG_NEGLIGIBLE
                                                                                    : TG_NEGLIGIBLE;
        if (!tg_best_fits(search) || c->hope < (1 - least_gain) * search->best.plan->duration)
            tg_try_for_gain(search, c->strategy, least_gain);
    }
}

/* The least duration that saving memory could give the attempt. That can take away its stalls, and
 * make room for the state that the cores update, but is assumed never to speed up the rest. */
static double least_duration(const sweep *self, tg_verdict found) {
    if (!found.homes.uses_host) return found.unstalled;
    double memory = (double)self->search->options->machine->devices[0].memory;
    double share = fmin(MOST_FOR_STATE * memory / (double)found.homes.movable, 1);
    return found.unstalled - gain_from_keeping(self, found, share);
}

static bool could_win(const sweep *self, tg_verdict found) {
    return !tg_best_fits(self->search) ||
           least_duration(self, found) < (1 - TG_NEGLIGIBLE) * self->search->best.plan->duration;
}

/* Saving memory has nothing to offer to a plan that fits and hardly waits. */
static bool may_pay(const sweep *self, tg_verdict found) {
    bool has_enough_memory = found.fullness <= 1 && found.duration - least_duration(self, found) <=
                                                        TG_NEGLIGIBLE * found.duration;
    return !has_enough_memory && could_win(self, found);
}

static bool fits_with_room(tg_verdict found) {
    return found.homes.uses_host && found.homes.room_left >= 0 && found.fullness <= 1;
}

/* Whether to stop halving the micro-batch. Each halving saves about half as much as the one before,
 * so a plan that is too large will never fit if even twice the last saving is too little. Once
 * plans fit, halving stops when it makes them slower. */
static bool is_hopeless(const sweep *self, tg_verdict before, tg_verdict now) {
    /* The first halving also starts to hold all gradients at once, so it says little. */
    if (now.micro_batches <= 2 && !fits_with_room(before)) return false;
    return now.fullness > 1 ? now.fullness - 2 * (before.fullness - now.fullness) > 1
                            : before.fullness <= 1 && hope_of(self, now) > hope_of(self, before);
}

/* Three samples on two workers take as long as four, so smaller micro-batches may be quicker. */
static bool is_shared_unevenly(tg_verdict found) {
    int64_t shares = found.micro_batches * found.workers;
    return found.micro_batches > 1 && found.batch > shares && found.batch % shares != 0;
}

/* `whole` is the verdict on the strategy with the batch in one piece. */
static void halve_micro_batches(sweep *self, tg_strategy strategy, tg_verdict whole) {
    tg_verdict found = whole;
    while ((may_pay(self, found) || (is_shared_unevenly(found) && could_win(self, whole))) &&
           found.micro_batches < TG_MOST_MICRO_BATCHES) {
        int64_t samples = tg_ceil_div(found.batch, found.micro_batches);
        if (samples / 2 < found.tp_groups) return;
        /* Further halving would only make room for state, which is not worth recomputing for. */
        if (fits_with_room(found) && strategy.recompute != TG_RECOMPUTE_NOTHING) return;
        strategy.micro_batch_size = tg_ceil_div(samples, 2);
        tg_verdict before = found;
        found = try_and_note(self, strategy);
        if (is_hopeless(self, before, found)) return;
    }
}

/* For each degree of activation checkpointing, tries ever smaller micro-batches. If the best plan
 * is then still too large or stalls, it tries them again with sharded gradients. */
static void try_saving_memory(sweep *self, int shape) {
    tg_search *search = self->search;
    tg_strategy strategy = tg_plain_strategy(search, search->mesh_shapes[shape]);
    strategy.updates_on_host |= self->updates_on_host;
    bool is_fixed = strategy.most_samples > 0 && search->verdicts[shape].has_samples;
    for (; strategy.recompute < (search->trains ? TG_RECOMPUTE_COUNT : 1); strategy.recompute++) {
        strategy.shards_gradients = false;
        bool is_plain = strategy.recompute == TG_RECOMPUTE_NOTHING && !self->updates_on_host;
        tg_verdict whole = is_plain ? search->verdicts[shape] : try_and_note(self, strategy);
        if (is_plain) note_if_quickest(self, strategy, whole);
        /* More recomputation would only take longer still. */
        if (!could_win(self, whole)) return;
        if (!is_fixed) halve_micro_batches(self, strategy, whole);
        const tg_plan *best = search->best.plan;
        bool is_short = !tg_best_fits(search) || best->stall > TG_NEGLIGIBLE * best->duration;
        if (whole.tp_groups == 1 || !is_short || !may_pay(self, whole)) continue;
        strategy.shards_gradients = true;
        if (!is_fixed)
            halve_micro_batches(self, strategy, whole);
        else if (whole.micro_batches > 1)
            try_and_note(self, strategy);
    }
}

static sweep sweep_with_homes(tg_search *search, bool updates_on_host) {
    sweep self = {.search = search, .updates_on_host = updates_on_host};
    if (may_pay(&self, search->verdicts[search->quickest]))
        try_saving_memory(&self, search->quickest);
    for (int shape = 0; shape < search->mesh_shape_count; shape++)
        if (shape != search->quickest && may_pay(&self, search->verdicts[shape]))
            try_saving_memory(&self, shape);
    if (updates_on_host) fill_rooms(&self);
    return self;
}

/* Takes the quickest strategy at each degree of checkpointing from a sweep that kept all state on
 * the GPUs, and moves the state to the host. The room that this frees may allow larger
 * micro-batches, so their size is then doubled for as long as that helps. */
static void move_state_to_host(const sweep *on_gpus) {
    sweep self = {.search = on_gpus->search, .updates_on_host = true};
    for (const outcome *from = on_gpus->quickest; from < on_gpus->quickest + TG_RECOMPUTE_COUNT;
         from++) {
        if (from->verdict.duration == 0 || !could_win(&self, from->verdict)) continue;
        tg_strategy strategy = from->strategy;
        strategy.updates_on_host = true;
        tg_verdict found = try_and_note(&self, strategy), before = {.duration = INFINITY};
        while (strategy.micro_batch_size > 0 && found.fullness <= 1 &&
               found.duration < before.duration) {
            strategy.micro_batch_size *= 2;
            if (strategy.micro_batch_size >= found.batch) strategy.micro_batch_size = 0;
            before = found;
            found = try_and_note(&self, strategy);
        }
    }
    fill_rooms(&self);
}

/* Whether the best plan so far, which updates on the host, leaves a chance to plans that do not.
 * They have one where the cores are few, or where the host has too little memory. */
static bool gpus_might_update_better(tg_search *search) {
    if (!tg_best_fits(search) || !search->best.homes.uses_host) return true;
    tg_strategy strategy = search->best.strategy;
    strategy.updates_on_host = false;
    strategy.room_for_state = 0;
    double to_beat = search->best.plan->duration;
    return tg_try_strategy(search, strategy).duration < (1 + WITHIN_REACH) * to_beat;
}

static bool best_pays_for_memory(const tg_search *search) {
    const tg_plan *best = search->best.plan;
    return best->stall > TG_NEGLIGIBLE * best->duration || best->recomputed_nodes > 0;
}

/* Only a segment's last result is spared from being computed again, so shorter segments recompute
 * less. They hold more, but a GPU can offload that, since it lies idle for most of the step. */
static void try_shorter_segments(tg_search *search) {
    if (!tg_best_fits(search) || search->options->machine->devices[0].kind == TG_DEVICE_CPU) return;
    tg_strategy strategy = search->best.strategy;
    for (bool gains = strategy.recompute == TG_RECOMPUTE_SEGMENTS; gains;) {
        strategy.segment_halvings++;
        gains = tg_try_strategy(search, strategy).has_won;
    }
}

/* Trying every choice with both kinds of home would double the search. So it starts with the
 * likelier kind, and turns to the other only if that could still gain. */
void tg_try_trading_time_for_memory(tg_search *search) {
    double movable = search->options->updates_on_host
                         ? 0
                         : (double)search->verdicts[search->quickest].homes.movable;
    if (movable > MOST_FOR_STATE * (double)search->options->machine->devices[0].memory) {
        sweep_with_homes(search, true);
        if (gpus_might_update_better(search)) sweep_with_homes(search, false);
    } else {
        sweep on_gpus = sweep_with_homes(search, false);
        if (movable > 0 && !tg_best_fits(search))
            sweep_with_homes(search, true);
        else if (movable > 0 && best_pays_for_memory(search))
            move_state_to_host(&on_gpus);
    }
    try_shorter_segments(search);
}
