#include "runtime/exec/fork_join.h"

#include "runtime/platform/wait.h"

#include <stdatomic.h>

/* A core spins for longer than the usual wait between two calls, since waking a sleeping thread
 * takes tens of microseconds. */
#define SPIN_SECONDS 300e-6

/* A number that threads can wait to see change. */
typedef struct {
    _Alignas(64) atomic_uint value;
    tg_monitor monitor;
} signal_count;

/* What one lead shares with the cores that it invites. It outlives the lead's tasks, since an
 * invitation may be accepted at any later time. Cores are numbered from 0. */
typedef struct {
    signal_count news;     /* grows with each call, and at the task's end */
    signal_count finished; /* counts the calls whose last part has ended */
    int lead;
    atomic_uint task; /* odd while the lead has a spread task, and grows at its start and end */
    atomic_int part_count;
    atomic_int next_to_invite;
    atomic_int unfinished;
    /* These two may be read only by a core that has taken a part and not yet ended it. */
    void (*run)(void *context, int part);
    void *context;
    atomic_bool is_untaken[STARPU_NMAXWORKERS];
    atomic_bool is_invited[STARPU_NMAXWORKERS];
} fork_join;

static struct {
    int first_worker; /* StarPU numbers the cores consecutively */
    int count;
    struct starpu_codelet invitation;
    fork_join by_lead[STARPU_NMAXWORKERS];
} cores;

static int own_core(void) {
    return starpu_worker_get_id() - cores.first_worker;
}

static void advance(signal_count *signal) {
    tg_monitor_enter(&signal->monitor);
    signal->value++;
    tg_monitor_leave(&signal->monitor);
    tg_monitor_wake(&signal->monitor);
}

/* A simulated core sleeps at once, since waking it costs no simulated time. */
static void await_change(signal_count *signal, unsigned seen) {
    for (double until = tg_now() + (TG_IS_SIMULATED ? 0 : SPIN_SECONDS); tg_now() < until;
         tg_yield())
        if (signal->value != seen) return;
    tg_monitor_enter(&signal->monitor);
    while (signal->value == seen) tg_monitor_wait(&signal->monitor);
    tg_monitor_leave(&signal->monitor);
}

static void invite(fork_join *self, int core) {
    if (core == self->lead || atomic_exchange(&self->is_invited[core], true)) return;
    struct starpu_task *task = starpu_task_create();
    task->cl = &cores.invitation;
    task->cl_arg = self;
    task->execute_on_a_specific_worker = 1;
    task->workerid = (unsigned)(cores.first_worker + core);
    /* StarPU refuses only a task that no worker can run. */
    (void)!starpu_task_submit(task);
    tg_stir(cores.first_worker + core);
}

/* Every core that has come helps to invite the rest, so their number doubles in each round. */
static void invite_the_rest(fork_join *self) {
    for (int core = self->next_to_invite; core < self->part_count; core = self->next_to_invite)
        if (atomic_compare_exchange_strong(&self->next_to_invite, &core, core + 1))
            invite(self, core);
}

static void take_parts(fork_join *self, int core) {
    int count = self->part_count;
    if (core >= count && core != self->lead) return;
    invite_the_rest(self);
    for (int turn = 0; turn < count; turn++) {
        int part = (core + turn) % count;
        if (!self->is_untaken[part] || !atomic_exchange(&self->is_untaken[part], false)) continue;
        self->run(self->context, part);
        if (--self->unfinished == 0) advance(&self->finished);
    }
}

static void accept_invitation(void **buffers, void *argument) {
    (void)buffers;
    fork_join *self = argument;
    self->is_invited[own_core()] = false;
    for (unsigned task = self->task; task % 2 == 1;) {
        unsigned news = self->news.value;
        if (self->task != task) return;
        take_parts(self, own_core());
        await_change(&self->news, news);
    }
}

void tg_run_parts(int count, void (*run)(void *context, int part), void *context) {
    fork_join *self = &cores.by_lead[own_core()];
    unsigned finished = self->finished.value;
    self->run = run;
    self->context = context;
    self->unfinished = count;
    for (int part = 0; part < count; part++) self->is_untaken[part] = true;
    if (self->task % 2 == 0) {
        self->task++;
        self->next_to_invite = 0;
    }
    self->part_count = count;
    advance(&self->news);
    take_parts(self, self->lead);
    await_change(&self->finished, finished);
}

void tg_dismiss_cores(void) {
    fork_join *self = &cores.by_lead[own_core()];
    if (self->task % 2 == 0) return;
    self->task++;
    advance(&self->news);
}

void tg_fork_join_start(void) {
    cores.count = (int)starpu_cpu_worker_get_count();
    cores.first_worker = starpu_worker_get_by_type(STARPU_CPU_WORKER, 0);
    cores.invitation = (struct starpu_codelet){
        .where = STARPU_CPU, .cpu_funcs = {accept_invitation}, .name = "tilegrad_invitation"};
    for (int core = 0; core < cores.count; core++) {
        cores.by_lead[core] = (fork_join){.lead = core};
        tg_monitor_init(&cores.by_lead[core].news.monitor);
        tg_monitor_init(&cores.by_lead[core].finished.monitor);
    }
}

void tg_fork_join_stop(void) {
    for (int core = 0; core < cores.count; core++) {
        tg_monitor_destroy(&cores.by_lead[core].news.monitor);
        tg_monitor_destroy(&cores.by_lead[core].finished.monitor);
    }
}
