#include "scheduler/trace/gather.h"

#include "runtime/exec/ranks/routes.h"
#include "runtime/ir/spread.h"
#include "runtime/platform/wait.h"
#include "scheduler/trace/format.h"
#include "scheduler/trace/header.h"

#include <math.h>
#include <stdlib.h>

enum { CLOCK_ROUNDS = 32, BLOCK = 64 << 10 };

static tg_replay *kept[TG_MAX_REPLAYS_IN_FLIGHT + 1];
static int kept_count;

/* Estimates how far this rank's clock is from rank 0's, by asking for its time several times.
 * The quickest round trip is believed, since it leaves the least doubt about when rank 0 read
 * its clock. */
static void ask_for_time(tg_event_writer *writer) {
    double shortest = INFINITY;
    for (int round = 0; round < CLOCK_ROUNDS; round++) {
        double asked = tg_now();
        double answer = 0;
        tg_peers->send(TG_DIRECTLY, &asked, sizeof asked, 0);
        tg_peers->receive(TG_DIRECTLY, &answer, sizeof answer, 0);
        double trip = tg_now() - asked;
        if (trip < shortest) writer->clock_shift = answer - (asked + trip / 2);
        shortest = fmin(shortest, trip);
    }
    tg_put_integer(&writer->event, ",\n{\"ph\":\"M\",\"name\":\"clock\",\"pid\":", TG_HOST_TRACKS);
    tg_put_integer(&writer->event, ",\"args\":{\"rank\":", tg_this_rank());
    tg_put_microseconds(&writer->event, ",\"within_us\":", tg_nanoseconds(shortest / 2));
    tg_put(&writer->event, "}}");
    tg_trace_file_add(&writer->file, &writer->event);
}

static void tell_time(void) {
    for (int turn = CLOCK_ROUNDS; turn < tg_rank_count() * CLOCK_ROUNDS; turn++) {
        double time = 0;
        tg_peers->receive(TG_DIRECTLY, &time, sizeof time, turn / CLOCK_ROUNDS);
        time = tg_now();
        tg_peers->send(TG_DIRECTLY, &time, sizeof time, turn / CLOCK_ROUNDS);
    }
}

void tg_set_trace_clock(tg_event_writer *writer) {
    if (tg_this_rank() > 0)
        ask_for_time(writer);
    else
        tell_time();
}

/* A GPU's time stamps are converted to the host's clock at once, because the conversion grows
 * less exact as they age. */
void tg_keep_replay(tg_replay *replay) {
    for (int t = 0; t < replay->plan->task_count; t++) tg_stamp_settle(&replay->tasks[t].started);
    for (int c = 0; c < replay->plan->call_count; c++) tg_stamp_settle(&replay->call_ends[c]);
    replay->is_kept = true;
    kept[kept_count++] = replay;
}

static void forget_replays(int count) {
    for (int k = 0; k < count; k++) tg_replay_free(kept[k]);
    kept_count -= count;
    for (int k = 0; k < kept_count; k++) kept[k] = kept[k + count];
}

void tg_drop_kept_replays(void) {
    forget_replays(kept_count);
}

/* One walk through a rank's tasks serves both ends: on that rank it packs their times, and on
 * rank 0 it unpacks them. So the two cannot disagree on the layout. */
typedef struct {
    tg_text_buffer packed;
    size_t unpacked;
    double shift;
} carrier;

static void carry(carrier *self, void *field, size_t size) {
    if (tg_this_rank() > 0) {
        tg_put_bytes(&self->packed, field, size);
        return;
    }
    memcpy(field, self->packed.bytes + self->unpacked, size);
    self->unpacked += size;
}

/* A time of 0 stands for none. */
static void carry_time(carrier *self, double *time) {
    if (*time > 0) *time = fmax(*time + self->shift, 1e-9);
    carry(self, time, sizeof *time);
}

static void carry_parts(carrier *self, tg_replay *replay, const tg_plan_call *call, int rank) {
    for (int p = 0; call->spread && p < tg_part_count(call); p++) {
        tg_part_run *part = &replay->parts[call->spread->first_part + p];
        part->worker += tg_first_worker_of(rank);
        carry(self, &part->worker, sizeof part->worker);
        carry_time(self, &part->start);
        carry_time(self, &part->end);
    }
}

static void carry_replay(carrier *self, tg_replay *replay, int rank) {
    for (int t = 0; t < replay->plan->task_count; t++) {
        const tg_plan_task *task = &replay->plan->tasks[t];
        if (tg_rank_of_task(task) != rank) continue;
        tg_submitted *own = &replay->tasks[t];
        own->worker = tg_first_worker_of(rank) + own->worker;
        carry(self, &own->worker, sizeof own->worker);
        double *times[] = {&own->submitted, &own->ready, &own->started.time, &own->ended};
        for (int i = 0; i < TG_COUNT_OF(times); i++) carry_time(self, times[i]);
        for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
            carry_time(self, &replay->call_ends[c].time);
            carry_parts(self, replay, &replay->plan->calls[c], rank);
        }
    }
}

static void send_text(tg_text_buffer *text) {
    int64_t length = text->failed ? -1 : (int64_t)text->length;
    tg_peers->send(TG_DIRECTLY, &length, sizeof length, 0);
    for (int64_t at = 0; at < length; at += BLOCK)
        tg_peers->send(TG_DIRECTLY, text->bytes + at, tg_min64(length - at, BLOCK), 0);
    text->length = 0;
}

/* Receives in blocks of a fixed size, so that the sender is not left waiting even if there is no
 * memory here to keep the text. */
static void receive_text(tg_text_buffer *text, int rank) {
    static char block[BLOCK];
    int64_t length = 0;
    tg_peers->receive(TG_DIRECTLY, &length, sizeof length, rank);
    text->length = 0;
    text->failed |= length < 0;
    for (int64_t at = 0; at < length; at += BLOCK) {
        tg_peers->receive(TG_DIRECTLY, block, tg_min64(length - at, BLOCK), rank);
        tg_put_bytes(text, block, (size_t)tg_min64(length - at, BLOCK));
    }
}

/* Splits another rank's text into its events, which the file must get one by one. Each event
 * starts with a comma and a line break, and no JSON string can contain that pair. */
static void add_events(tg_event_writer *writer, const tg_text_buffer *events) {
    for (size_t at = 0, end; at < events->length; at = end) {
        const char *next = memmem(events->bytes + at + 1, events->length - at - 1, ",\n", 2);
        end = next ? (size_t)(next - events->bytes) : events->length;
        tg_put_bytes(&writer->event, events->bytes + at, end - at);
        tg_trace_file_add(&writer->file, &writer->event);
    }
}

static void send_replays(tg_event_writer *writer, carrier *times, int count) {
    for (int k = 0; k < count; k++) carry_replay(times, kept[k], tg_this_rank());
    send_text(&times->packed);
    send_text(&writer->file.unwritten);
}

static void write_replays(tg_event_writer *writer, carrier *times, int count) {
    tg_text_buffer *received = &times->packed;
    for (int rank = 1; rank < tg_rank_count(); rank++) {
        receive_text(received, rank);
        times->unpacked = 0;
        for (int k = 0; k < count && !received->failed; k++) carry_replay(times, kept[k], rank);
        receive_text(received, rank);
        if (!received->failed) add_events(writer, received);
    }
    for (int k = 0; k < count && !received->failed; k++) tg_write_tasks(writer, kept[k]);
    writer->file.unwritten.failed |= received->failed;
    tg_trace_file_flush(&writer->file);
}

void tg_gather_replays(tg_event_writer *writer, int64_t last) {
    int count = 0;
    while (count < kept_count && kept[count]->number <= last) count++;
    carrier times = {.shift = writer->clock_shift};
    (tg_this_rank() > 0 ? send_replays : write_replays)(writer, &times, count);
    free(times.packed.bytes);
    forget_replays(count);
}
