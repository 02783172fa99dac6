/* Requests wait in one queue for each pair of memories, in the order of their turns. The copies of
 * those that have been handed over to CUDA go one at a time. */
#include "scheduler/planner/forecast/memories.h"

#include "scheduler/planner/core/cost.h"

#include <math.h>

/* StarPU hands CUDA at most this many copies between two memories at once. */
enum { MOST_HANDED_OVER = 5 };
enum { NONE = -1 };

/* A slot in one memory. */
typedef struct {
    bool is_valid;
    int request; /* the one under way, or NONE */
    bool has_room;
} replica;

/* A request for room alone has `from` equal to `to`. */
typedef struct {
    int slot, from, to;
    int turn;
    int next; /* among its queue's waiting requests, and later among those handed over */
    tg_numbers waiters;
} request;

typedef struct {
    int first_waiting, last_handed_over; /* requests, or NONE */
    int unnoticed; /* those handed over whose end the thread has not seen yet */
    int unended;
} queue;

typedef struct {
    bool has_news;    /* one of its queues may be able to go on */
    tg_numbers ended; /* requests */
} card;

struct tg_memories {
    tg_arena *arena;
    const tg_plan *plan;
    const tg_machine *machine;
    int count;
    replica *replicas; /* by slot, and then by memory */
    queue *queues;     /* by source, and then by target */
    card *cards;       /* by memory; the host's is not used */
    int request_count;
    request *requests;
    tg_links *links;
};

static replica *replica_of(const tg_memories *self, int slot, int memory) {
    return &self->replicas[(size_t)slot * (size_t)self->count + (size_t)memory];
}

static queue *queue_of(const tg_memories *self, int from, int to) {
    return &self->queues[from * self->count + to];
}

/* The card whose thread serves the request. */
static card *server_of(const tg_memories *self, const request *wanted) {
    return &self->cards[wanted->to == TG_HOST_MEMORY ? wanted->from : wanted->to];
}

static int64_t bytes_of(const tg_memories *self, int slot) {
    return tg_size_class(self->plan->slots[slot].bytes);
}

tg_memories *tg_memories_new(tg_arena *arena, const tg_plan *plan, const tg_machine *machine) {
    int count = 1;
    for (int d = 0; d < machine->device_count; d++)
        count += machine->devices[d].kind != TG_DEVICE_CPU;
    tg_memories *self = TG_NEW(arena, tg_memories, 1);
    *self = (tg_memories){.arena = arena,
                          .plan = plan,
                          .machine = machine,
                          .count = count,
                          .replicas = TG_NEW(arena, replica, (int64_t)plan->slot_count * count),
                          .queues = TG_NEW(arena, queue, count * count),
                          .cards = TG_NEW(arena, card, count),
                          .links = tg_links_new(arena, machine)};
    for (int s = 0; s < plan->slot_count; s++)
        for (int m = 0; m < count; m++)
            *replica_of(self, s, m) = (replica){
                .is_valid = m == TG_HOST_MEMORY && plan->slots[s].input >= 0, .request = NONE};
    for (int q = 0; q < count * count; q++) self->queues[q] = (queue){NONE, NONE, 0, 0};
    return self;
}

static double time_to_copy(const tg_memories *self, int from, int to, double bytes) {
    if (from != TG_HOST_MEMORY && to != TG_HOST_MEMORY)
        return tg_transfer_time(self->machine, from - 1, to - 1, bytes);
    return tg_host_transfer_time(&self->machine->devices[from + to - 1], bytes);
}

/* Of the memories that have the content, the first among those with the quickest link, however busy
 * that link is. It is `to` itself if none has. */
static int source_for(const tg_memories *self, int slot, int to) {
    int best = to;
    double least = INFINITY;
    for (int from = 0; from < self->count; from++) {
        if (!replica_of(self, slot, from)->is_valid) continue;
        double time = time_to_copy(self, from, to, (double)bytes_of(self, slot));
        if (time < least) best = from;
        least = fmin(least, time);
    }
    return best;
}

bool tg_request_slot(tg_memories *self, int slot, int memory, bool reads, int waiter, int turn) {
    replica *wanted = replica_of(self, slot, memory);
    if (wanted->is_valid) return false;
    if (wanted->request == NONE) {
        int from = reads ? source_for(self, slot, memory) : memory;
        if (from == memory && (memory == TG_HOST_MEMORY || wanted->has_room)) return false;
        int r = wanted->request = self->request_count;
        *TG_APPEND(self->arena, self->requests, self->request_count) =
            (request){.slot = slot, .from = from, .to = memory, .turn = turn};
        int *link = &queue_of(self, from, memory)->first_waiting;
        while (*link != NONE && self->requests[*link].turn <= turn)
            link = &self->requests[*link].next;
        self->requests[r].next = *link;
        *link = r;
        server_of(self, &self->requests[r])->has_news = true;
    }
    tg_add_number(self->arena, &self->requests[wanted->request].waiters, waiter);
    return true;
}

void tg_note_write(tg_memories *self, int slot, int memory) {
    for (int m = 0; m < self->count; m++) replica_of(self, slot, m)->is_valid = m == memory;
}

static void free_replica(tg_memories *self, int slot, int memory) {
    replica *held = replica_of(self, slot, memory);
    if (held->request != NONE) return;
    *held = (replica){.request = NONE};
}

void tg_evict_slot(tg_memories *self, int slot, int memory) {
    for (int m = 0; m < self->count; m++)
        if (m != memory && replica_of(self, slot, m)->is_valid) free_replica(self, slot, memory);
}

void tg_discard_slot(tg_memories *self, int slot) {
    for (int m = 0; m < self->count; m++) free_replica(self, slot, m);
}

static void begin_copy(tg_memories *self, int r, double now) {
    const request *copy = &self->requests[r];
    tg_links_begin(self->links, now, r, copy->from, copy->to, (double)bytes_of(self, copy->slot));
}

/* Passes a request that has its room on to CUDA. That takes two launches: the copy, and the event
 * that tells of its end. */
static void hand_over(tg_memories *self, int r, double now, tg_stream *stream) {
    const request *copy = &self->requests[r];
    queue *line = queue_of(self, copy->from, copy->to);
    card *server = server_of(self, copy);
    line->unnoticed++;
    if (line->last_handed_over != NONE) self->requests[line->last_handed_over].next = r;
    line->last_handed_over = r;
    if (copy->from == copy->to) {
        tg_add_number(self->arena, &server->ended, r);
        return;
    }
    stream->launched_at = fmax(stream->launched_at, now) +
                          2 * self->machine->devices[server - self->cards - 1].launch_time;
    if (line->unended++ == 0) begin_copy(self, r, now);
}

void tg_end_copies(tg_memories *self, double now) {
    while (tg_links_next_end(self->links) <= now) {
        int r = tg_links_end(self->links);
        const request *copy = &self->requests[r];
        tg_add_number(self->arena, &server_of(self, copy)->ended, r);
        if (--queue_of(self, copy->from, copy->to)->unended > 0) begin_copy(self, copy->next, now);
    }
}

static void notice_ends(tg_memories *self, card *own, tg_numbers *served) {
    for (int e = 0; e < own->ended.count; e++) {
        const request *ended = &self->requests[own->ended.items[e]];
        replica *filled = replica_of(self, ended->slot, ended->to);
        filled->request = NONE;
        filled->is_valid = ended->from != ended->to;
        queue_of(self, ended->from, ended->to)->unnoticed--;
        for (int w = 0; w < ended->waiters.count; w++)
            tg_add_number(self->arena, served, ended->waiters.items[w]);
        own->has_news = true;
    }
    own->ended.count = 0;
}

/* Takes the next request that the thread of this memory's card can serve, and finds its room. NONE
 * if there is none. */
static int take_request(tg_memories *self, int memory) {
    card *own = &self->cards[memory];
    for (int peer = 0; peer <= self->count && own->has_news; peer++) {
        queue *line = peer < self->count ? queue_of(self, peer, memory)
                                         : queue_of(self, memory, TG_HOST_MEMORY);
        if (line->first_waiting == NONE || line->unnoticed == MOST_HANDED_OVER) continue;
        int r = line->first_waiting;
        const request *taken = &self->requests[r];
        line->first_waiting = taken->next;
        replica_of(self, taken->slot, taken->to)->has_room = true;
        return r;
    }
    own->has_news = false;
    return NONE;
}

void tg_drive(tg_memories *self, int gpu, double now, tg_stream *stream, tg_numbers *served) {
    int memory = tg_memory_of(self->machine, gpu);
    for (;;) {
        notice_ends(self, &self->cards[memory], served);
        int r = take_request(self, memory);
        if (r == NONE) return;
        hand_over(self, r, now, stream);
    }
}

double tg_next_in_memories(tg_memories *self) {
    return tg_links_next_end(self->links);
}
