/* The checksum is a CRC-32 that is extended a block at a time. A job must be able to save before it
 * has read a vast corpus to the end. So a checkpoint records how many blocks were summed and their
 * sum, and relies on the files' sizes and times for the rest. */
#include "train/data/checksum.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tilegrad/ranks.h>

#include "io/mapping.h"
#include "io/support.h"

/* BLOCK counts tokens, or bytes of a classifier's samples. Data of more than MOST_BLOCKS_AT_START
 * blocks is large, and is summed in the background. */
enum { BLOCK = 1 << 20, MOST_BLOCKS_AT_START = 64 };

/* A sum with at most MOST_BLOCKS_AWAITED blocks to go is worth waiting for, but only for this many
 * seconds. */
static const double longest_wait = 5;
enum { MOST_BLOCKS_AWAITED = 4096 };

struct tg_data_checksum {
    const tg_dataset *data;
    int64_t values, blocks;
    uint32_t *sums;         /* sums[n] is that of the first n blocks */
    _Atomic int64_t summed; /* how many blocks the sum has covered */
    atomic_bool must_end, has_ended;
    pthread_t thread;
    bool has_thread;
    /* Checksums of the files' metadata. `times` covers what a copy can keep: sizes and times of
     * modification. `inodes` adds the inodes and their times of change, which no copy keeps. */
    uint32_t times, inodes;

    char *holder; /* the folder with the earlier job's record; NULL if none is expected */
    int64_t expected_blocks;
    uint32_t expected_sum;
    bool is_untouched; /* the files are those of that record, unwritten since */
};

static bool is_large(const tg_data_checksum *self) {
    return self->blocks > MOST_BLOCKS_AT_START;
}

/* Tokens are summed as int32 values, not as stored, so that a text and its token file count as the
 * same data. */
static uint32_t sum_tokens(uint32_t sum, const tg_token_shard *shard, int64_t first, int64_t past) {
    enum { AT_ONCE = 4096 };
    int32_t ids[AT_ONCE];
    for (; first < past; first += AT_ONCE) {
        int64_t count = past - first < AT_ONCE ? past - first : AT_ONCE;
        tg_token_shard_copy(shard, first, count, ids);
        sum = libdeflate_crc32(sum, ids, (size_t)count * sizeof *ids);
    }
    return sum;
}

/* Gives back the pages of a part that has been summed. False if its file has changed. */
static bool release(tg_bytes file, const void *part, size_t size) {
    if (file.data) tg_file_forget((tg_bytes){part, size});
    return !tg_file_has_changed(file, TG_WATCH_CONTENT);
}

static bool sum_block(const tg_dataset *data, int64_t first, int64_t past, uint32_t *sum) {
    if (data->seq == 0) {
        const char *part = (const char *)data->samples.data + first;
        *sum = libdeflate_crc32(*sum, part, (size_t)(past - first));
        return release(data->samples.file, part, (size_t)(past - first));
    }
    for (const tg_token_shard *shard = tg_token_shard_holding(&data->tokens, first); first < past;
         shard++) {
        int64_t from = first - shard->first, count = shard->count - from;
        if (count > past - first) count = past - first;
        size_t size = shard->stored.element_size;
        *sum = sum_tokens(*sum, shard, from, from + count);
        if (!release(shard->file, shard->data + (size_t)from * size, (size_t)count * size))
            return false;
        first += count;
    }
    return true;
}

static void *sum_all(void *context) {
    tg_data_checksum *self = context;
    for (int64_t block = 0; block < self->blocks && !self->must_end; block++) {
        int64_t past = block + 1 < self->blocks ? (block + 1) * BLOCK : self->values;
        self->sums[block + 1] = self->sums[block];
        if (!sum_block(self->data, block * BLOCK, past, &self->sums[block + 1])) break;
        self->summed = block + 1;
    }
    self->has_ended = true;
    return NULL;
}

static void add_stamp(tg_data_checksum *self, const char *path) {
    struct stat file;
    if (stat(path, &file) != 0) return;
    /* The first two outlast cp -p, on any file system. */
    int64_t stamp[] = {file.st_size, file.st_mtim.tv_sec, (int64_t)file.st_ino, file.st_ctim.tv_sec,
                       file.st_ctim.tv_nsec};
    self->times = libdeflate_crc32(self->times, stamp, 2 * sizeof *stamp);
    self->inodes = libdeflate_crc32(self->inodes, stamp, sizeof stamp);
}

static void add_stamps(tg_data_checksum *self, const tg_file_list *list) {
    for (size_t i = 0; i < list->count; i++)
        if (list->files[i].read_as) add_stamp(self, list->files[i].path);
}

/* The thread blocks the stop signals, which must reach the thread that trains. It keeps SIGBUS, by
 * which io/mapping.c learns that a file was cut short. */
static tg_status start_thread(tg_data_checksum *self) {
    add_stamps(self, &self->data->list);
    for (int i = 0; i < self->data->source_count; i++)
        add_stamps(self, &self->data->sources[i].list);
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int failure = pthread_create(&self->thread, NULL, sum_all, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    self->has_thread = failure == 0;
    if (self->has_thread) return TG_OK;
    return tg_raise(TG_ERROR_MEMORY, "cannot start a thread to sum the data: %s",
                    strerror(failure));
}

/* The sum ends early only for a file that has changed. */
static tg_status raise_change(const tg_dataset *data) {
    tg_status status = data->seq > 0 ? tg_tokens_check_files(&data->tokens, 0, data->tokens.count)
                                     : tg_file_check(data->samples.file, TG_WATCH_PATH);
    return status != TG_OK ? status : tg_raise(TG_ERROR_IO, "the data was changed while in use");
}

tg_status tg_data_checksum_start(tg_dataset *data) {
    if (data->synthetic) return TG_OK;
    tg_data_checksum *self = data->checksum = tg_zeroed(1, sizeof *self);
    if (!self) return TG_ERROR_MEMORY;
    self->data = data;
    self->values =
        data->seq > 0 ? data->tokens.count : data->count * (int64_t)tg_dataset_row_size(data);
    self->blocks = (self->values - 1) / BLOCK + 1;
    self->sums = tg_zeroed((size_t)self->blocks + 1, sizeof *self->sums);
    if (!self->sums) return TG_ERROR_MEMORY;
    if (is_large(self) && tg_this_rank() > 0) return TG_OK;
    if (data->seq == 0)
        self->sums[0] =
            libdeflate_crc32(0, data->labels.data, data->labels.count * sizeof(int32_t));
    if (is_large(self)) return start_thread(self);
    sum_all(self);
    return self->summed == self->blocks ? TG_OK : raise_change(data);
}

void tg_data_checksum_free(tg_data_checksum *checksum) {
    if (!checksum) return;
    checksum->must_end = true;
    if (checksum->has_thread) pthread_join(checksum->thread, NULL);
    free(checksum->holder);
    free(checksum->sums);
    free(checksum);
}

static json_t *describe_sum(int64_t blocks, uint32_t sum) {
    return json_pack("{sI sI}", "blocks", (json_int_t)blocks, "crc32", (json_int_t)sum);
}

json_t *tg_data_checksum_describe(const tg_data_checksum *checksum) {
    if (!checksum || is_large(checksum)) return json_object();
    return describe_sum(checksum->blocks, checksum->sums[checksum->blocks]);
}

static void await(const tg_data_checksum *self, int64_t blocks, double seconds) {
    double deadline = tg_seconds_now() + seconds;
    while (self->summed < blocks && !self->has_ended && tg_seconds_now() < deadline)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void await_if_near(const tg_data_checksum *self, int64_t blocks) {
    if (blocks - self->summed <= MOST_BLOCKS_AWAITED) await(self, blocks, longest_wait);
}

static const char *first_path(const tg_dataset *data) {
    return data->seq > 0 ? data->tokens.shards[0].path : data->files.samples;
}

static const char *other_files(const tg_dataset *data) {
    return data->tokens.shard_count > 1 ? " and the files after it" : "";
}

tg_status tg_data_checksum_poll(const tg_data_checksum *checksum) {
    const tg_data_checksum *self = checksum;
    if (!self || !self->holder || self->summed < self->expected_blocks ||
        self->sums[self->expected_blocks] == self->expected_sum)
        return TG_OK;
    return tg_raise(TG_ERROR_ARGUMENT,
                    "%s holds a different run: --data had the full checksum %08" PRIx32
                    ", not %08" PRIx32 " as in %s%s. Give that run's data, or another --out",
                    self->holder, self->expected_sum, self->sums[self->expected_blocks],
                    first_path(self->data), other_files(self->data));
}

static json_int_t number_at(const json_t *record, const char *key) {
    const json_t *value = json_object_get(record, key);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static tg_status expect(tg_data_checksum *self, const char *holder, const json_t *record) {
    json_int_t blocks = number_at(record, "blocks");
    if (!self || blocks < 0 || (is_large(self) && !self->has_thread)) return TG_OK;
    if (blocks > self->blocks)
        return tg_raise(TG_ERROR_FORMAT, "%s has a checksum of more data than there is", holder);
    if (blocks < self->blocks && number_at(record, "times") != self->times)
        return tg_raise(TG_ERROR_ARGUMENT,
                        "%s was saved before all of --data had been summed, and the time of %s%s "
                        "has changed since, so it may be other data. Give the files that the run "
                        "had, or copies that keep their times (cp -p); or start from its weights, "
                        "with the run as --model and another --out",
                        holder, first_path(self->data), other_files(self->data));
    free(self->holder);
    self->holder = tg_text("%s", holder);
    if (!self->holder) return TG_ERROR_MEMORY;
    self->expected_blocks = blocks;
    self->expected_sum = (uint32_t)number_at(record, "crc32");
    self->is_untouched = number_at(record, "inodes") == self->inodes;
    if (!self->is_untouched) await_if_near(self, blocks);
    return tg_data_checksum_poll(self);
}

tg_status tg_data_checksum_expect(tg_data_checksum *checksum, const char *holder,
                                  const json_t *earlier) {
    const json_t *record = json_object_get(json_object_get(earlier, "fingerprints"), "all_data");
    return tg_share_status(expect(checksum, holder, record));
}

static tg_status confirm(tg_data_checksum *self, json_t *identity) {
    if (!self->has_thread) return TG_OK;
    if (!self->is_untouched) await(self, self->expected_blocks, INFINITY);
    if (!self->is_untouched && self->summed < self->expected_blocks)
        return raise_change(self->data);
    if (self->expected_blocks < self->blocks) await_if_near(self, self->blocks);
    int64_t summed = self->summed;
    tg_status status = tg_data_checksum_poll(self);
    if (status != TG_OK) return status;

    json_t *record = summed < self->expected_blocks
                         ? describe_sum(self->expected_blocks, self->expected_sum)
                         : describe_sum(summed, self->sums[summed]);
    int failed = json_object_set_new(record, "times", json_integer(self->times));
    failed |= json_object_set_new(record, "inodes", json_integer(self->inodes));

    /* The fingerprints are copied, because the JSON of run.json shares the old object, and only
     * checkpoints may carry this record. */
    json_t *fingerprints = json_copy(json_object_get(identity, "fingerprints"));
    failed |= json_object_set_new(fingerprints, "all_data", record);
    if (failed)
        json_decref(fingerprints);
    else
        failed = json_object_set_new(identity, "fingerprints", fingerprints);
    return failed ? tg_raise(TG_ERROR_MEMORY, "no memory to describe the run") : TG_OK;
}

tg_status tg_data_checksum_confirm(tg_data_checksum *checksum, json_t *identity) {
    return checksum && is_large(checksum) ? tg_share_status(confirm(checksum, identity)) : TG_OK;
}
