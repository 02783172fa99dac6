/* Plays the agenda through, from one event to the next. As under our policy, a device takes the
 * ready task whose turn is first. A move needs no worker, and so begins as soon as it is ready. */
#include "scheduler/planner/forecast/forecast.h"

#include "runtime/base/error.h"
#include "scheduler/planner/core/cost.h"
#include "scheduler/planner/forecast/agenda.h"
#include "scheduler/planner/forecast/memories.h"

#include <math.h>

/* The first replays bring the weights to their GPUs. The last is not timed
 * either, since no later one overlaps it. */
enum { WARM_UP = 2, TIMED = 2, REPLAYS = WARM_UP + TIMED + 1 };

/* StarPU hands a GPU its next task while it still runs one. */
enum { PIPELINE = 2 };

typedef struct {
    double duration;
    double launching; /* the time for which the task keeps its GPU's thread */
} task_cost;

typedef struct {
    int entry;
    double ends_at;
} running_task;

typedef struct {
    tg_numbers ready;    /* a heap of turns */
    int fetching;        /* how many tasks it has taken that still wait for their slots */
    tg_numbers supplied; /* those that no longer do */
    int busy_workers;    /* those of all the tasks that it has taken and not ended */
    int running_count;
    running_task *running;
    tg_stream stream;
} device_state;

typedef struct {
    tg_arena *arena;
    const tg_plan *plan;
    const tg_machine *machine;
    task_cost *costs;
    tg_agenda agenda;
    int *missing; /* for each entry that has begun, how many of its slots it still waits for */
    tg_memories *memories;
    device_state devices[TG_MAX_OWN_DEVICES];
    tg_numbers served; /* entries, once for each slot that has arrived */
    tg_numbers ended;  /* entries whose successors have not been told yet */
    double now;
    tg_forecast forecast;
    int replays_ended;
    double replay_ends[REPLAYS];
} player;

static void price_tasks(player *self) {
    const tg_plan *plan = self->plan;
    self->costs = TG_NEW(self->arena, task_cost, plan->task_count);
    for (int t = 0; t < plan->task_count; t++) {
        const tg_plan_task *task = &plan->tasks[t];
        const tg_device *device = &self->machine->devices[task->device];
        const tg_plan_call *calls = &plan->calls[task->first_call];
        for (const tg_plan_call *call = calls; call < calls + task->call_count; call++) {
            tg_account account;
            tg_account_of(call, device, device->tf32_rate > 0, &account);
            self->costs[t].duration += tg_finer_call_time(device, call, &account);
            for (int i = 0; i < account.count; i++)
                self->costs[t].launching +=
                    (double)account.launches[i].repeats * device->launch_time;
        }
        self->forecast.work[task->device] +=
            self->costs[t].duration * tg_workers_of_task(task, device);
    }
}

/* The entry has all its slots. */
static void supply(player *self, int e) {
    const tg_agenda_entry *entry = &self->agenda.entries[e];
    if (entry->task) {
        device_state *device = &self->devices[entry->task->device];
        device->fetching--;
        tg_add_number(self->arena, &device->supplied, e);
        return;
    }
    const tg_plan_move *move = entry->move;
    for (int s = 0; s < move->slot_count; s++)
        if (move->kind == TG_DISCARD)
            tg_discard_slot(self->memories, move->slots[s]);
        else if (move->kind != TG_FETCH)
            tg_evict_slot(self->memories, move->slots[s],
                          tg_memory_of(self->machine, move->device));
    tg_add_number(self->arena, &self->ended, e);
}

static void begin_move(player *self, int e) {
    const tg_plan_move *move = self->agenda.entries[e].move;
    int memory =
        move->kind == TG_FETCH ? tg_memory_of(self->machine, move->device) : TG_HOST_MEMORY;
    bool copies = move->kind == TG_FETCH || move->kind == TG_WRITE_BACK;
    for (int s = 0; s < move->slot_count && copies; s++)
        self->missing[e] += tg_request_slot(self->memories, move->slots[s], memory, true, e,
                                            self->agenda.entries[e].turn);
    if (self->missing[e] == 0) supply(self, e);
}

static void make_ready(player *self, int e) {
    const tg_agenda_entry *entry = &self->agenda.entries[e];
    if (entry->task) {
        tg_heap_push(self->arena, &self->devices[entry->task->device].ready, entry->turn);
    } else if (entry->move) {
        begin_move(self, e);
    } else {
        self->replay_ends[self->replays_ended++] = self->now;
        tg_add_number(self->arena, &self->ended, e);
    }
}

/* Passes on what has just arrived or ended. Returns whether there was any. */
static bool spread_news(player *self) {
    bool has_news = self->served.count > 0 || self->ended.count > 0;
    for (int s = 0; s < self->served.count; s++)
        if (--self->missing[self->served.items[s]] == 0) supply(self, self->served.items[s]);
    for (int e = 0; e < self->ended.count; e++) {
        const tg_numbers *successors = &self->agenda.entries[self->ended.items[e]].successors;
        for (int s = 0; s < successors->count; s++)
            if (--self->agenda.entries[successors->items[s]].waiting_for == 0)
                make_ready(self, successors->items[s]);
    }
    self->served.count = self->ended.count = 0;
    return has_news;
}

static void end_tasks(player *self, int d) {
    device_state *device = &self->devices[d];
    for (int r = device->running_count - 1; r >= 0; r--) {
        if (device->running[r].ends_at > self->now) continue;
        const tg_plan_task *task = self->agenda.entries[device->running[r].entry].task;
        for (int a = 0; a < task->access_count; a++)
            if (task->accesses[a].mode & TG_WRITE)
                tg_note_write(self->memories, task->accesses[a].slot,
                              tg_memory_of(self->machine, d));
        device->busy_workers -= tg_workers_of_task(task, &self->machine->devices[d]);
        tg_add_number(self->arena, &self->ended, device->running[r].entry);
        device->running[r] = device->running[--device->running_count];
    }
}

static void launch_tasks(player *self, int d) {
    device_state *device = &self->devices[d];
    const tg_device *described = &self->machine->devices[d];
    while (device->supplied.count > 0) {
        int e = device->supplied.items[--device->supplied.count];
        task_cost cost = self->costs[self->agenda.entries[e].task - self->plan->tasks];
        /* The cores run their tasks side by side, so no task follows another in a stream. */
        tg_stream *stream = described->kind == TG_DEVICE_CPU ? &(tg_stream){0} : &device->stream;
        double start = fmax(stream->launched_at, self->now) + described->task_time;
        stream->launched_at = start + cost.launching;
        stream->stream_ends_at =
            fmax(fmax(stream->stream_ends_at, start) + cost.duration, stream->launched_at);
        device->running[device->running_count++] = (running_task){e, stream->stream_ends_at};
    }
}

/* A GPU fetches for one task at a time. A spread task takes all the cores. */
static bool has_room_for(const player *self, int d, const tg_plan_task *task) {
    const device_state *device = &self->devices[d];
    const tg_device *described = &self->machine->devices[d];
    if (described->kind != TG_DEVICE_CPU)
        return device->running_count < PIPELINE && device->fetching == 0;
    return device->busy_workers + tg_workers_of_task(task, described) <= described->workers;
}

/* Returns whether the device has taken a task. */
static bool take_task(player *self, int d) {
    device_state *device = &self->devices[d];
    if (device->ready.count == 0) return false;
    int e = self->agenda.by_turn[device->ready.items[0]];
    const tg_plan_task *task = self->agenda.entries[e].task;
    if (!has_room_for(self, d, task)) return false;
    tg_heap_pop(&device->ready);
    device->busy_workers += tg_workers_of_task(task, &self->machine->devices[d]);
    device->fetching++;
    for (const tg_plan_access *access = task->accesses;
         access < task->accesses + task->access_count; access++)
        self->missing[e] +=
            tg_request_slot(self->memories, access->slot, tg_memory_of(self->machine, d),
                            access->mode & TG_READ, e, self->agenda.entries[e].turn);
    if (self->missing[e] == 0) supply(self, e);
    return true;
}

/* Returns whether the device has done anything that may let it or another go on. */
static bool run_device(player *self, int d) {
    if (self->machine->devices[d].kind != TG_DEVICE_CPU)
        tg_drive(self->memories, d, self->now, &self->devices[d].stream, &self->served);
    end_tasks(self, d);
    bool has_news = spread_news(self);
    launch_tasks(self, d);
    return take_task(self, d) || has_news;
}

static double next_event(player *self) {
    double next = tg_next_in_memories(self->memories);
    for (const device_state *device = self->devices;
         device < self->devices + self->machine->device_count; device++)
        for (int r = 0; r < device->running_count; r++)
            if (device->running[r].ends_at > self->now)
                next = fmin(next, device->running[r].ends_at);
    return next;
}

static void play(player *self) {
    const tg_plan *plan = self->plan;
    const tg_machine *machine = self->machine;
    price_tasks(self);
    self->agenda = tg_agenda_of(self->arena, plan, REPLAYS);
    self->missing = TG_NEW(self->arena, int, self->agenda.count);
    self->memories = tg_memories_new(self->arena, plan, machine);
    double most_work = 0;
    bool is_short = false;
    for (int d = 0; d < machine->device_count; d++) {
        self->devices[d].running =
            TG_NEW(self->arena, running_task, machine->devices[d].workers + PIPELINE);
        most_work = fmax(most_work, self->forecast.work[d] / machine->devices[d].workers);
        is_short |= plan->is_short_of_memory[d];
    }
    for (int e = 0; e < self->agenda.count; e++)
        if (self->agenda.entries[e].waiting_for == 0) make_ready(self, e);
    for (; self->replays_ended < WARM_UP + TIMED && isfinite(self->now);
         self->now = next_event(self)) {
        tg_end_copies(self->memories, self->now);
        for (bool goes_on = true; goes_on;) {
            goes_on = false;
            for (int d = 0; d < machine->device_count; d++) goes_on |= run_device(self, d);
        }
    }
    double step = (self->replay_ends[WARM_UP + TIMED - 1] - self->replay_ends[WARM_UP - 1]) / TIMED;
    /* One thread submits all the tasks and moves, and the step cannot be quicker than it. */
    step =
        fmax(fmax(step, most_work), (plan->task_count + plan->move_count) * machine->submit_time);
    self->forecast.is_played = true;
    self->forecast.step = step;
    self->forecast.stall = is_short ? step - most_work : 0;
}

/* False if memory ran out. The arena then jumps back here. */
static bool try_to_play(player *self) {
    jmp_buf out_of_memory;
    self->arena->out_of_memory = &out_of_memory;
    if (setjmp(out_of_memory)) return false;
    play(self);
    return true;
}

static bool has_update(const tg_plan *plan) {
    for (int c = 0; c < plan->call_count; c++)
        if (plan->calls[c].phase == TG_PHASE_OPTIMIZER) return true;
    return false;
}

tg_forecast tg_forecast_of(const tg_plan *plan, const tg_machine *machine) {
    tg_forecast estimate = {.step = plan->duration, .stall = plan->stall};
    bool uses_gpus = false;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        uses_gpus |= machine->devices[task->device].kind != TG_DEVICE_CPU;
    for (int d = 0; d < machine->device_count; d++)
        if (machine->devices[d].rank != 0) return estimate;
    if (!uses_gpus || !has_update(plan)) return estimate;
    tg_arena arena = {0};
    player self = {.arena = &arena, .plan = plan, .machine = machine};
    bool has_played = try_to_play(&self);
    tg_arena_free(&arena);
    if (!has_played) tg_raise_out_of_memory();
    return has_played ? self.forecast : estimate;
}

double tg_work_in_forecast(const tg_forecast *forecast, const tg_plan *plan,
                           const tg_machine *machine, int device) {
    if (forecast->is_played) return forecast->work[device];
    double work = 0;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        if (task->device == device)
            work += task->duration * tg_workers_of_task(task, &machine->devices[device]);
    return work;
}
