#include "runtime/api/dry_run.h"

#include "runtime/api/pieces.h"
#include "runtime/api/realize.h"
#include "runtime/exec/moves.h"
#include "runtime/platform/this_machine.h"

#include <stdlib.h>
#include <string.h>

bool tg_dry_run_start(tg_dry_run *run, const tg_machine *machine) {
    int ranks = tg_ranks_of_machine(machine);
    *run = (tg_dry_run){.machine = machine,
                        .workspaces = calloc((size_t)ranks, sizeof *run->workspaces)};
    if (!run->workspaces) tg_raise_out_of_memory();
    return run->workspaces && tg_ledger_open(&run->ledger, machine->device_count + ranks);
}

void tg_dry_run_free(tg_dry_run *run) {
    tg_graph_lock();
    tg_ledger_close(&run->ledger);
    for (size_t p = 0; p < run->trial_plans.count; p++) {
        tg_plan_unref(run->trial_plans.items[p].plan);
        free(run->trial_plans.items[p].graph);
    }
    tg_graph_unlock();
    free(run->trial_plans.items);
    free(run->workspaces);
}

static tg_plan *plan_for(tg_dry_run *run, const tg_graph *graph) {
    if (run->machine == tg_this_machine()) return tg_plan_for(graph);
    for (size_t p = 0; p < run->trial_plans.count; p++) {
        const tg_trial_plan *known = &run->trial_plans.items[p];
        if (known->size == graph->size && memcmp(known->graph, graph->bytes, graph->size) == 0)
            return known->plan;
    }
    tg_trial_plan made = {.size = graph->size, .graph = malloc(graph->size + 1)};
    if (!made.graph) tg_raise_out_of_memory();
    if (made.graph && TG_RESERVE(run->trial_plans, 1))
        made.plan = tg_plan_for_trial(graph, run->machine);
    if (!made.plan) {
        free(made.graph);
        return NULL;
    }
    memcpy(made.graph, graph->bytes, graph->size);
    run->trial_plans.items[run->trial_plans.count++] = made;
    return made.plan;
}

static int rank_count(const tg_dry_run *run) {
    return tg_ranks_of_machine(run->machine);
}

static int host_of(const tg_dry_run *run, int rank) {
    return run->machine->device_count + rank;
}

/* Notes a moment at which a rank's host holds so many bytes beside the ledger's tiles and the
 * cores' workspaces. */
static void note_host_use(tg_dry_run *run, int rank, int64_t beside) {
    int64_t bytes = run->ledger.held[host_of(run, rank)] + run->workspaces[rank] + beside;
    run->host_peak = tg_max64(run->host_peak, bytes);
    tg_demand_host(run->machine, rank, bytes, &run->lacking);
}

/* Real tiles must never meet a rehearsal, which would hand them to values that have no data. */
static bool is_own(const tg_value *value) {
    if (tg_is_of_dry_run(value)) return true;
    tg_raise(TG_ERROR_STATE, "rehearse: the job uses a %s tensor that it has not made itself",
             tg_format_shape(value->type.shape).text);
    return false;
}

static bool store_empty(tg_dry_run *run, tg_value *value, const tg_tiling *tiling) {
    value->stored = tg_stored_new(tiling);
    if (value->stored)
        value->stored->entry = tg_ledger_enter(&run->ledger, value->stored->tile_count);
    if (value->stored && value->stored->entry) return true;
    tg_stored_free(value->stored);
    value->stored = NULL;
    return false;
}

bool tg_dry_store(tg_dry_run *run, tg_value *value, const tg_tiling *tiling, bool is_divided) {
    tg_graph_lock();
    bool is_stored = store_empty(run, value, tiling);
    for (int64_t t = 0; is_stored && t < value->stored->tile_count; t++) {
        tg_ledger_tile *tile = &value->stored->entry->tiles[t];
        tg_piece piece = tg_piece_of_tile(&value->type.shape, tiling, t);
        int64_t bytes = (int64_t)tg_piece_bytes(&piece, value->type.dtype);
        tile->bytes = bytes > 0 ? tg_size_class(bytes) : 0;
        if (is_divided) tile->owner = run->next_loader = (run->next_loader + 1) % rank_count(run);
        for (int rank = 0; rank < rank_count(run); rank++)
            if (!is_divided || rank == tile->owner)
                tg_ledger_add_copy(&run->ledger, tile, host_of(run, rank));
    }
    for (int rank = 0; rank < rank_count(run); rank++) note_host_use(run, rank, 0);
    tg_graph_unlock();
    return is_stored;
}

tg_status tg_dry_read(tg_dry_run *run, const tg_value *value, int64_t bytes) {
    if (!is_own(value)) return TG_ERROR_STATE;
    tg_graph_lock();
    tg_ledger_entry *entry = value->stored->entry;
    for (int rank = 0; rank < rank_count(run); rank++) {
        for (int64_t t = 0; t < entry->tile_count; t++)
            tg_ledger_add_copy(&run->ledger, &entry->tiles[t], host_of(run, rank));
        note_host_use(run, rank, bytes);
    }
    tg_graph_unlock();
    return TG_OK;
}

bool tg_dry_save_locked(tg_dry_run *run, const tg_value *value) {
    if (!is_own(value)) return false;
    tg_ledger_entry *entry = value->stored->entry;
    run->lacking.counts_saves = true;
    for (tg_ledger_tile *tile = entry->tiles; tile < entry->tiles + entry->tile_count; tile++) {
        tg_ledger_add_copy(&run->ledger, tile, host_of(run, tile->owner));
        note_host_use(run, tile->owner, 0);
    }
    return true;
}

/* A plan that is being rehearsed. */
typedef struct {
    tg_dry_run *run;
    const tg_plan *plan;
    const tg_capture *capture;
    /* For each slot, the copies that the plan makes of it. These are not in the ledger's sums. */
    tg_ledger_tile *slots;
} dry_replay;

/* The ledger's tile in a slot that is an input, and otherwise NULL. */
static tg_ledger_tile *input_in(const dry_replay *self, int s) {
    const tg_plan_slot *slot = &self->plan->slots[s];
    if (slot->input < 0) return NULL;
    return &self->capture->values.items[slot->input].value->stored->entry->tiles[slot->tile];
}

static void find_copies(const dry_replay *self) {
    const tg_plan *plan = self->plan;
    const tg_device *devices = self->run->machine->devices;
    for (int s = 0; s < plan->slot_count; s++) {
        self->slots[s].bytes = plan->slots[s].bytes;
        for (int rank = 0; rank < rank_count(self->run); rank++)
            if (tg_is_slot_on_host(plan, s, rank))
                tg_set_bit(self->slots[s].copies, host_of(self->run, rank));
    }
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        for (int a = 0; a < task->access_count; a++) {
            tg_ledger_tile *slot = &self->slots[task->accesses[a].slot];
            if (task->accesses[a].mode & TG_WRITE) slot->owner = devices[task->device].rank;
            if (devices[task->device].kind != TG_DEVICE_CPU) tg_set_bit(slot->copies, task->device);
        }
    }
}

/* The bytes that both the plan's own figure for this memory and the ledger's include. */
static int64_t counted_twice(const dry_replay *self, int memory) {
    int64_t bytes = 0;
    for (int s = 0; s < self->plan->slot_count; s++) {
        const tg_ledger_tile *input = input_in(self, s);
        if (input && tg_has_copy(input, memory) && tg_has_copy(&self->slots[s], memory))
            bytes += input->bytes;
    }
    return bytes;
}

/* A plan may fill a GPU, whatever else lies there, as the optimizer's state does during a
 * validation. And one that releases buffers starts from what its own last replay left there, which
 * its first does not find. Any stored tile may then be evicted to the host. */
static void evict_for_plan(const dry_replay *self, int gpu) {
    const tg_device *device = &self->run->machine->devices[gpu];
    tg_ledger *ledger = &self->run->ledger;
    int64_t others = ledger->held[gpu] - counted_twice(self, gpu);
    int64_t all = self->plan->peak_bytes[gpu] + others;
    int own = tg_place_among_own(gpu);
    if (own >= 0) self->run->gpu_peaks[own] = tg_max64(self->run->gpu_peaks[own], all);
    if (self->plan->is_short_of_memory[gpu] || all > device->memory)
        tg_ledger_copy_all(ledger, gpu, host_of(self->run, device->rank));
}

/* A policy without the plan's moves may run a task on any GPU, and StarPU then evicts whatever was
 * used longest ago. Unless each GPU has room for all slots, any of them may end up on the host.
 * Returns the bytes that this adds to the plan's own figure. */
static int64_t evict_without_moves(const dry_replay *self, int gpu) {
    const tg_device *device = &self->run->machine->devices[gpu];
    const tg_plan *plan = self->plan;
    int host = host_of(self->run, device->rank);
    int64_t elsewhere = self->run->ledger.held[gpu] - counted_twice(self, gpu);
    for (int s = 0; s < plan->slot_count; s++)
        if (!tg_has_copy(&self->slots[s], gpu)) elsewhere += plan->slots[s].bytes;
    if (!plan->is_short_of_memory[gpu] && plan->peak_bytes[gpu] + elsewhere <= device->memory)
        return 0;
    int64_t added = 0;
    for (int s = 0; s < plan->slot_count; s++) {
        if (!tg_has_copy(&self->slots[s], host)) added += self->slots[s].bytes;
        tg_set_bit(self->slots[s].copies, host);
    }
    tg_ledger_copy_all(&self->run->ledger, gpu, host);
    return added;
}

/* Evicting a slot takes no more room if the host has it already. */
static int64_t unplanned_evictions(const dry_replay *self, int gpu) {
    if (!self->plan->is_short_of_memory[gpu]) return 0;
    int host = host_of(self->run, self->run->machine->devices[gpu].rank);
    int64_t not_on_host = 0;
    for (int s = 0; s < self->plan->slot_count; s++) {
        const tg_ledger_tile *slot = &self->slots[s], *input = input_in(self, s);
        if (!tg_has_copy(slot, gpu)) continue;
        if (!tg_has_copy(slot, host) && !(input && tg_has_copy(input, host)))
            not_on_host += slot->bytes;
    }
    return tg_min64(not_on_host, tg_room_for_evictions(self->plan, gpu));
}

/* The pool hands its smallest buffers round, so each may come to hold a loss that the host reads.
 */
static int64_t smallest_buffers(const dry_replay *self, int rank) {
    int64_t bytes = 0;
    for (int s = 0; s < self->plan->slot_count; s++) {
        const tg_plan_slot *slot = &self->plan->slots[s];
        if (slot->input < 0 && slot->bytes == tg_size_class(1) &&
            self->run->machine->devices[slot->device].rank == rank &&
            !tg_has_copy(&self->slots[s], host_of(self->run, rank)))
            bytes += slot->bytes;
    }
    return bytes;
}

/* What the host holds for the plan itself. The cores' workspaces are counted apart, since each core
 * keeps the largest that it has had. */
static int64_t planned_on_host(const dry_replay *self, int rank) {
    tg_memory_use use = self->plan->outline.hosts[rank];
    int64_t *workspace = &self->run->workspaces[rank];
    *workspace = tg_max64(*workspace, use.bytes[TG_MEMORY_WORKSPACE]);
    use.bytes[TG_MEMORY_WORKSPACE] = use.bytes[TG_MEMORY_SAVING] = 0;
    return tg_total_bytes(&use);
}

static void note_demands(const dry_replay *self) {
    tg_dry_run *run = self->run;
    tg_demand_for_plan(self->plan, run->machine, &run->lacking);
    if (run->machine == tg_this_machine()) tg_demand_address_space(self->plan, &run->lacking);
    for (int rank = 0; rank < rank_count(run); rank++) {
        int64_t planned = planned_on_host(self, rank);
        for (int d = 0; d < run->machine->device_count; d++) {
            const tg_device *device = &run->machine->devices[d];
            if (device->kind == TG_DEVICE_CPU || device->rank != rank) continue;
            evict_for_plan(self, d);
            planned +=
                tg_moves_are_wanted() ? unplanned_evictions(self, d) : evict_without_moves(self, d);
        }
        planned += smallest_buffers(self, rank);
        note_host_use(run, rank, planned - counted_twice(self, host_of(run, rank)));
    }
}

static void add_copies(tg_ledger *ledger, tg_ledger_tile *tile, const tg_ledger_tile *like) {
    for (int memory = 0; memory < ledger->memory_count; memory++)
        if (tg_has_copy(like, memory)) tg_ledger_add_copy(ledger, tile, memory);
}

static void unstore(tg_value *value) {
    tg_stored_free(value->stored);
    value->stored = NULL;
}

/* What tg_submit does to the values: the outputs get their tiles, which they may take from the
 * inputs that they overwrite. */
static bool hand_over_tiles(const dry_replay *self) {
    const tg_plan *plan = self->plan;
    const tg_captured_value *values = self->capture->values.items;
    tg_ledger *ledger = &self->run->ledger;
    for (int s = 0; s < plan->slot_count; s++)
        if (input_in(self, s)) add_copies(ledger, input_in(self, s), &self->slots[s]);
    for (int o = 0; o < plan->output_count; o++) {
        const tg_plan_output *output = &plan->outputs[o];
        if (!store_empty(self->run, values[output->value].value, &output->tiling)) {
            while (o-- > 0) unstore(values[plan->outputs[o].value].value);
            return false;
        }
        tg_ledger_entry *entry = values[output->value].value->stored->entry;
        for (int64_t t = 0; t < entry->tile_count; t++) {
            int s = output->slots[t];
            if (s < 0) continue;
            entry->tiles[t].bytes = self->slots[s].bytes;
            entry->tiles[t].owner = self->slots[s].owner;
            add_copies(ledger, &entry->tiles[t],
                       input_in(self, s) ? input_in(self, s) : &self->slots[s]);
        }
    }
    for (int i = 0; i < plan->overwritten_count; i++) unstore(values[plan->overwritten[i]].value);
    return true;
}

const tg_plan *tg_dry_submit_locked(tg_dry_run *run, const tg_capture *capture) {
    for (size_t v = 0; v < capture->values.count; v++)
        if (!is_own(capture->values.items[v].value)) return NULL;
    dry_replay self = {run, plan_for(run, &capture->graph), capture, NULL};
    if (!self.plan) return NULL;
    tg_ledger apart = {.memory_count = run->ledger.memory_count};
    tg_ledger_entry *slots = tg_ledger_enter(&apart, self.plan->slot_count);
    if (!slots) return NULL;
    tg_ledger_close(&apart);
    self.slots = slots->tiles;
    find_copies(&self);
    note_demands(&self);
    bool succeeded = hand_over_tiles(&self);
    tg_ledger_strike(slots);
    return succeeded ? self.plan : NULL;
}
