/* Each rank takes consecutive parts, and lower ranks take earlier ones. So a rank reads at most the
 * start of one file without tokenizing it, and the first error is that of the lowest rank.
 *
 * The calling thread reads chunks and writes their tokens, while others encode them. Twice a second
 * the ranks tell each other how far they are. Those that are done go on doing so, so that no wait
 * for another rank grows long. */
#include "train/data/tokenizing/work.h"

#include <stdlib.h>
#include <tilegrad/ranks.h>

#include "io/support.h"
#include "train/data/tokenizing/threads.h"

static const double seconds_between_reports = 0.5;

typedef struct {
    int64_t size, done; /* of the rank's parts, in bytes of the files */
    int64_t tokens;
    bool is_working;
    tg_failure failure;
} rank_report;

typedef struct {
    const tg_encoding_rules *rules;
    const bool *is_missing;
    bool is_shared;
    size_t next_part, past_part; /* that this rank has yet to read */
    size_t in_flight;            /* chunks */
    tg_chunk_reader reader;
    tg_encoding_threads *threads;
    tg_part_writer writer;
    rank_report own, *all;
} rank_work;

/* A part goes to the rank in whose equal share of the work its middle lies. */
static void choose_parts(rank_work *self) {
    const tg_division *division = self->rules->division;
    int64_t total = 1, before = 0;
    for (size_t part = 0; part < division->part_count; part++)
        if (self->is_missing[part]) total += division->parts[part].size;
    for (size_t part = 0; part < division->part_count; part++) {
        if (!self->is_missing[part]) continue;
        int64_t size = division->parts[part].size;
        if (!self->is_shared || (before + size / 2) * tg_rank_count() / total == tg_this_rank()) {
            if (self->past_part == 0) self->next_part = part;
            self->past_part = part + 1;
            self->own.size += size;
        }
        before += size;
    }
}

static void read_chunk(rank_work *self, tg_chunk *chunk) {
    if (!tg_read_chunk(&self->reader, &self->rules->division->parts[self->next_part], chunk))
        return;
    chunk->part = self->next_part;
    if (chunk->failure.status != TG_OK) self->next_part = self->past_part;
    while (chunk->ends_part && ++self->next_part < self->past_part)
        if (self->is_missing[self->next_part]) break;
    self->in_flight++;
    tg_submit_chunk(self->threads);
}

static void write_chunk(rank_work *self, const tg_chunk *chunk) {
    self->in_flight--;
    if (tg_write_chunk(&self->writer, chunk) != TG_OK) return;
    self->own.tokens += (int64_t)(chunk->tokens.size / tg_stored_token_size(self->rules));
    if (chunk->ends_part) self->own.done += self->rules->division->parts[chunk->part].size;
}

static bool has_work(const rank_work *self) {
    return self->next_part < self->past_part || self->in_flight > 0;
}

static void work_a_while(rank_work *self) {
    double end = tg_seconds_now() + seconds_between_reports;
    tg_scope scope = tg_scope_begin();
    if (has_work(self) && !self->threads)
        self->threads = tg_start_encoding(self->rules, self->own.size);
    while (tg_error() == TG_OK && has_work(self) && tg_seconds_now() < end) {
        tg_chunk *unused =
            self->next_part < self->past_part ? tg_unused_chunk(self->threads) : NULL;
        const tg_chunk *encoded = unused ? NULL : tg_take_encoded_chunk(self->threads);
        if (unused) read_chunk(self, unused);
        if (encoded) write_chunk(self, encoded);
    }
    tg_keep_failure(scope, &self->own.failure);
    self->own.is_working = self->own.failure.status == TG_OK && has_work(self);
}

static void show_progress(const rank_work *self) {
    const tg_tokenizing *how = self->rules->how;
    if (!how->progressed || tg_this_rank() > 0) return;
    int64_t left = 0, tokens = 0;
    for (int rank = 0; rank < (self->is_shared ? tg_rank_count() : 1); rank++) {
        left += self->all[rank].size - self->all[rank].done;
        tokens += self->all[rank].tokens;
    }
    int64_t size = self->rules->division->size;
    how->progressed(how->context, left > 0 ? 1 - (double)left / (double)size : 1, tokens);
}

/* Returns whether to go on, and raises the first error if not. A failure ends the work of the later
 * ranks at once, but an earlier rank may yet find an earlier one. */
static bool compare_reports(rank_work *self) {
    if (tg_gather_from_ranks(&self->own, self->all, sizeof self->own) != TG_OK) return false;
    int failed = 0;
    bool goes_on = false;
    for (; failed < tg_rank_count() && self->all[failed].failure.status == TG_OK; failed++)
        goes_on |= self->all[failed].is_working;
    if (failed < tg_this_rank()) self->own.is_working = false;
    if (failed == tg_rank_count())
        show_progress(self);
    else if (!goes_on)
        tg_raise_failure(&self->all[failed].failure);
    return goes_on;
}

tg_status tg_make_parts(const tg_encoding_rules *rules, tg_part_store *store,
                        const bool *is_missing) {
    rank_work self = {.rules = rules,
                      .is_missing = is_missing,
                      .is_shared = store->folder != NULL,
                      .reader = {.division = rules->division, .tokenizer = rules->tokenizer},
                      .writer = {.rules = rules, .store = store},
                      .own.is_working = true,
                      .all = tg_zeroed((size_t)tg_rank_count(), sizeof *self.all)};
    choose_parts(&self);
    for (bool goes_on = tg_share_status(tg_error()) == TG_OK && self.all; goes_on;) {
        if (self.own.is_working) work_a_while(&self);
        goes_on = compare_reports(&self);
    }
    tg_stop_encoding(self.threads);
    tg_chunk_reader_free(&self.reader);
    tg_part_writer_free(&self.writer);
    free(self.all);
    return tg_error();
}
