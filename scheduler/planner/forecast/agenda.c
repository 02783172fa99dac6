/* Lists the entries, and infers their dependencies from their slots as StarPU does. */
#include "scheduler/planner/forecast/agenda.h"

enum { NONE = -1 };

typedef struct {
    int writer;
    tg_numbers readers; /* since that write */
} slot_history;

typedef struct {
    tg_arena *arena;
    const tg_plan *plan;
    tg_agenda agenda;
    slot_history *slots;
    int replay;
    /* The entries of this replay's tasks and moves, or NONE until they are listed. */
    int *of_task;
    int *of_move;
    /* For each release, the entry after which it has made room. That is of the replay before until
     * the release is listed anew, and its partner comes before that if it is in the next replay. */
    int *of_release;
    int *last_task; /* each device's in the replay before */
    /* A training loop submits a step, and then waits for the loss of the one before. So this
     * replay is submitted once the last but one has ended. */
    int last_end, last_end_but_one;
} lister;

/* Has the newest entry wait for an earlier one. */
static void follow(lister *self, int earlier) {
    int newest = self->agenda.count - 1;
    if (earlier == NONE || earlier == newest) return;
    tg_numbers *successors = &self->agenda.entries[earlier].successors;
    if (successors->count > 0 && successors->items[successors->count - 1] == newest) return;
    tg_add_number(self->arena, successors, newest);
    self->agenda.entries[newest].waiting_for++;
}

static int add_entry(lister *self, const tg_plan_task *task, const tg_plan_move *move) {
    self->agenda.entries[self->agenda.count++] = (tg_agenda_entry){.task = task, .move = move};
    follow(self, self->last_end_but_one);
    return self->agenda.count - 1;
}

static void use_slot(lister *self, int slot, bool writes) {
    slot_history *history = &self->slots[slot];
    tg_numbers *readers = &history->readers;
    follow(self, history->writer);
    if (!writes) {
        tg_add_number(self->arena, readers, self->agenda.count - 1);
        return;
    }
    while (readers->count > 0) follow(self, readers->items[--readers->count]);
    history->writer = self->agenda.count - 1;
}

static void wait_for_room_of(lister *self, const tg_plan_task *task) {
    const tg_plan_move *moves = self->plan->moves;
    follow(self,
           task->previous < 0 ? self->last_task[task->device] : self->of_task[task->previous]);
    for (int m = task->first_release; m >= 0; m = moves[m].next_release)
        follow(self, self->of_release[m]);
}

static void add_move(lister *self, int m) {
    const tg_plan_move *move = &self->plan->moves[m];
    self->of_move[m] = add_entry(self, NULL, move);
    self->agenda.entries[self->of_move[m]].turn =
        self->replay * self->plan->task_count + move->turn;
    for (int s = 0; s < move->slot_count; s++)
        use_slot(self, move->slots[s], move->kind == TG_DISCARD);
    if (move->kind == TG_FETCH && move->partner >= 0)
        wait_for_room_of(self, &self->plan->tasks[move->partner]);
    if (move->kind == TG_WRITE_BACK || move->kind == TG_DROP)
        follow(self, self->of_task[move->position - 1]);
    self->of_release[m] =
        move->kind == TG_DISCARD ? self->of_task[move->position - 1] : self->of_move[m];
}

/* The moves from `first_move` up to `end_move` are those at the task's position. */
static void add_task(lister *self, int t, int first_move, int end_move) {
    const tg_plan *plan = self->plan;
    const tg_plan_task *task = &plan->tasks[t];
    self->of_task[t] = add_entry(self, task, NULL);
    int turn = self->replay * plan->task_count + task->turn;
    self->agenda.entries[self->of_task[t]].turn = turn;
    self->agenda.by_turn[turn] = self->of_task[t];
    for (int a = 0; a < task->access_count; a++)
        use_slot(self, task->accesses[a].slot, task->accesses[a].mode & TG_WRITE);
    for (int m = first_move; m < end_move; m++)
        if (plan->moves[m].kind == TG_FETCH) follow(self, self->of_move[m]);
    if (plan->is_short_of_memory[task->device]) wait_for_room_of(self, task);
}

static void add_replay(lister *self) {
    const tg_plan *plan = self->plan;
    for (int t = 0; t < plan->task_count; t++) self->of_task[t] = NONE;
    for (int m = 0; m < plan->move_count; m++) self->of_move[m] = NONE;
    for (int position = 0, m = 0; position <= plan->task_count; position++) {
        int first_move = m;
        for (; m < plan->move_count && plan->moves[m].position == position; m++) add_move(self, m);
        if (position < plan->task_count) add_task(self, position, first_move, m);
    }
    int end = add_entry(self, NULL, NULL);
    follow(self, self->last_end);
    for (int t = 0; t < plan->task_count; t++) {
        follow(self, self->of_task[t]);
        self->last_task[plan->tasks[t].device] = self->of_task[t];
    }
    self->last_end_but_one = self->last_end;
    self->last_end = end;
}

tg_agenda tg_agenda_of(tg_arena *arena, const tg_plan *plan, int replays) {
    size_t entries = (size_t)replays * ((size_t)plan->task_count + (size_t)plan->move_count + 1);
    lister self = {.arena = arena,
                   .plan = plan,
                   .agenda.entries = TG_NEW(arena, tg_agenda_entry, entries),
                   .agenda.by_turn = TG_NEW(arena, int, (replays + 1) * plan->task_count),
                   .slots = TG_NEW(arena, slot_history, plan->slot_count),
                   .of_task = TG_NEW(arena, int, plan->task_count),
                   .of_move = TG_NEW(arena, int, plan->move_count),
                   .of_release = TG_NEW(arena, int, plan->move_count),
                   .last_task = TG_NEW(arena, int, plan->device_count),
                   .last_end = NONE,
                   .last_end_but_one = NONE};
    for (int s = 0; s < plan->slot_count; s++) self.slots[s].writer = NONE;
    for (int m = 0; m < plan->move_count; m++) self.of_release[m] = NONE;
    for (int d = 0; d < plan->device_count; d++) self.last_task[d] = NONE;
    for (; self.replay < replays; self.replay++) add_replay(&self);
    return self.agenda;
}
