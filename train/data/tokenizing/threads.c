#include "train/data/tokenizing/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/runtime.h>

#include "io/support.h"

enum { CHUNKS_PER_THREAD = 3, FEWEST_BYTES_PER_THREAD = 1 << 16 };

typedef struct {
    tg_encoding_threads *all;
    tg_item_encoder encoder;
    pthread_t id;
} encoding_thread;

typedef struct {
    tg_chunk chunk;
    bool is_encoded;
} slot;

/* The slots form a ring, and the three counts of chunks only rise. A chunk belongs to the thread
 * that has begun it until it is marked as encoded, and at all other times to the caller. */
struct tg_encoding_threads {
    encoding_thread *threads;
    size_t thread_count, started;
    slot *slots;
    size_t slot_count, submitted, begun, taken;
    bool must_stop;
    pthread_mutex_t lock;
    pthread_cond_t was_submitted, was_encoded;
};

static void *encode_chunks(void *context) {
    encoding_thread *self = context;
    tg_encoding_threads *all = self->all;
    pthread_mutex_lock(&all->lock);
    while (!all->must_stop) {
        if (all->begun == all->submitted) {
            pthread_cond_wait(&all->was_submitted, &all->lock);
            continue;
        }
        slot *next = &all->slots[all->begun++ % all->slot_count];
        pthread_mutex_unlock(&all->lock);
        tg_encode_chunk(&self->encoder, &next->chunk);
        pthread_mutex_lock(&all->lock);
        next->is_encoded = true;
        pthread_cond_signal(&all->was_encoded);
    }
    pthread_mutex_unlock(&all->lock);
    return NULL;
}

/* The workers sleep meanwhile, so the cores of those that drive GPUs are free too. StarPU binds
 * only its own threads, so ours inherit all the cores of the rank. A simulated machine may have
 * more workers than that. */
static size_t count_threads(int64_t size) {
    int64_t count = tg_count(TG_COUNT_CPU_WORKERS) + tg_count(TG_COUNT_GPU_WORKERS);
    cpu_set_t given;
    if (sched_getaffinity(0, sizeof given, &given) == 0 &&
        (count == 0 || count > CPU_COUNT(&given)))
        count = CPU_COUNT(&given);
    if (count > size / FEWEST_BYTES_PER_THREAD) count = size / FEWEST_BYTES_PER_THREAD;
    return count > 1 ? (size_t)count : 1;
}

/* The threads block all signals, which must reach the thread that trains. */
static tg_status start_threads(tg_encoding_threads *self) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int failure = 0;
    while (failure == 0 && self->started < self->thread_count) {
        encoding_thread *thread = &self->threads[self->started];
        failure = pthread_create(&thread->id, NULL, encode_chunks, thread);
        self->started += failure == 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (self->started > 0) return TG_OK;
    return tg_raise(TG_ERROR_MEMORY, "cannot start a thread to tokenize: %s", strerror(failure));
}

tg_encoding_threads *tg_start_encoding(const tg_encoding_rules *rules, int64_t size) {
    tg_encoding_threads *self = tg_zeroed(1, sizeof *self);
    if (!self) return NULL;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->was_submitted, NULL);
    pthread_cond_init(&self->was_encoded, NULL);
    size_t count = count_threads(size);
    self->threads = tg_zeroed(count, sizeof *self->threads);
    self->slots = tg_zeroed(count * CHUNKS_PER_THREAD, sizeof *self->slots);
    tg_status status = self->threads && self->slots ? TG_OK : TG_ERROR_MEMORY;
    if (self->slots) self->slot_count = count * CHUNKS_PER_THREAD;
    while (status == TG_OK && self->thread_count < count) {
        encoding_thread *thread = &self->threads[self->thread_count++];
        thread->all = self;
        status = tg_item_encoder_open(rules, &thread->encoder);
    }
    if (status == TG_OK && start_threads(self) == TG_OK) return self;
    tg_stop_encoding(self);
    return NULL;
}

void tg_stop_encoding(tg_encoding_threads *threads) {
    if (!threads) return;
    pthread_mutex_lock(&threads->lock);
    threads->must_stop = true;
    pthread_cond_broadcast(&threads->was_submitted);
    pthread_mutex_unlock(&threads->lock);
    for (size_t i = 0; i < threads->started; i++) pthread_join(threads->threads[i].id, NULL);
    for (size_t i = 0; i < threads->thread_count; i++)
        tg_item_encoder_free(&threads->threads[i].encoder);
    for (size_t i = 0; i < threads->slot_count; i++) tg_chunk_free(&threads->slots[i].chunk);
    pthread_cond_destroy(&threads->was_encoded);
    pthread_cond_destroy(&threads->was_submitted);
    pthread_mutex_destroy(&threads->lock);
    free(threads->threads);
    free(threads->slots);
    free(threads);
}

tg_chunk *tg_unused_chunk(tg_encoding_threads *threads) {
    if (threads->submitted - threads->taken == threads->slot_count) return NULL;
    return &threads->slots[threads->submitted % threads->slot_count].chunk;
}

void tg_submit_chunk(tg_encoding_threads *threads) {
    pthread_mutex_lock(&threads->lock);
    threads->submitted++;
    pthread_cond_signal(&threads->was_submitted);
    pthread_mutex_unlock(&threads->lock);
}

const tg_chunk *tg_take_encoded_chunk(tg_encoding_threads *threads) {
    enum { SECOND = 1000000000 };
    struct timespec limit;
    clock_gettime(CLOCK_MONOTONIC, &limit);
    limit.tv_nsec += SECOND / 10;
    limit.tv_sec += limit.tv_nsec / SECOND;
    limit.tv_nsec %= SECOND;
    slot *oldest = &threads->slots[threads->taken % threads->slot_count];
    pthread_mutex_lock(&threads->lock);
    while (!oldest->is_encoded && pthread_cond_clockwait(&threads->was_encoded, &threads->lock,
                                                         CLOCK_MONOTONIC, &limit) == 0)
        continue;
    bool is_encoded = oldest->is_encoded;
    oldest->is_encoded = false;
    pthread_mutex_unlock(&threads->lock);
    threads->taken += is_encoded;
    return is_encoded ? &oldest->chunk : NULL;
}
