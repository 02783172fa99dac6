/* What each memory holds, and the requests by which a slot gets there, as StarPU serves them.
 *
 * One thread drives each GPU. It launches the tasks, starts the copies and notices their ends. */
#ifndef TG_SCHEDULER_PLANNER_FORECAST_MEMORIES_H
#define TG_SCHEDULER_PLANNER_FORECAST_MEMORIES_H

#include "runtime/ir/plan.h"
#include "scheduler/planner/core/heap.h"
#include "scheduler/planner/forecast/links.h"

typedef struct tg_memories tg_memories;

/* The plan's inputs start on the host. The plan is trusted to fit. */
tg_memories *tg_memories_new(tg_arena *arena, const tg_plan *plan, const tg_machine *machine);

/* Asks for room for the slot in a memory, and for its content too if that is read. Returns whether
 * the caller has to wait, in which case tg_drive will later hand `waiter` back. A request with an
 * earlier turn overtakes those that have not begun. */
bool tg_request_slot(tg_memories *self, int slot, int memory, bool reads, int waiter, int turn);

/* The content in every other memory is now out of date, though it keeps its room. */
void tg_note_write(tg_memories *self, int slot, int memory);

/* Frees the slot's room in this memory, unless no other has its content. */
void tg_evict_slot(tg_memories *self, int slot, int memory);

/* Frees the slot's room in every memory. */
void tg_discard_slot(tg_memories *self, int slot);

/* A GPU's thread and its stream of kernels. */
typedef struct {
    double launched_at; /* when the thread will have made the launches that it has begun */
    double stream_ends_at;
} tg_stream;

/* Lets the GPU's thread do what it can for the requests at this time, and adds the waiters of those
 * that have been served to `served`. */
void tg_drive(tg_memories *self, int gpu, double now, tg_stream *stream, tg_numbers *served);

/* The next time at which a copy ends, or INFINITY. */
double tg_next_in_memories(tg_memories *self);

/* Ends the copies that end by this time. */
void tg_end_copies(tg_memories *self, double now);

#endif
