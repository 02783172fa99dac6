/* Reads off a finished plan which ways to share work and to save memory it really takes. The
 * attempt's strategy only allows them: a mesh of four may run a small step on one GPU. */
#include "scheduler/planner/memory/outline.h"

/* A GPU that is short of memory also lets go of the batch and the counts of steps. Less than this
 * share of its peak is not called offload. */
#define WORTH_NAMING 0.005

typedef struct {
    int data_parallel, tensor_parallel;
    double flops; /* of the nodes that are cut so */
} degrees;

static bool counts_samples(const tg_draft *draft, const tg_draft_node *node, int axis) {
    for (int k = 0; k < tg_operand_count(node); k++) {
        const tg_draft_value *value = &draft->values[tg_operand_value(node, k)];
        int dimension =
            tg_rule_dimension(tg_operand_rule_of(node, k), value->type.shape.rank, axis);
        if (dimension != TG_WHOLE && value->batch_dimensions >> dimension & 1) return true;
    }
    return false;
}

/* The members of a tensor-parallel group may cut the batch too, which is data parallelism. */
static degrees degrees_of(const tg_draft *draft, const tg_draft_node *node) {
    degrees own = {1, 1, node->rule->flops};
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        tg_split split = node->splits[axis];
        *(counts_samples(draft, node, axis) ? &own.data_parallel : &own.tensor_parallel) *=
            split.tp_groups * split.members;
    }
    return own;
}

static degrees commonest_degrees(const tg_draft *draft) {
    degrees *all = NULL, best = {1, 1, 0};
    int count = 0;
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        if (node->op->is_view || node->phase != TG_PHASE_FORWARD) continue;
        degrees own = degrees_of(draft, node);
        int d = 0;
        while (d < count && (all[d].data_parallel != own.data_parallel ||
                             all[d].tensor_parallel != own.tensor_parallel))
            d++;
        if (d == count)
            *TG_APPEND(draft->arena, all, count) = own;
        else
            all[d].flops += own.flops;
        if (all[d].flops > best.flops) best = all[d];
    }
    return best;
}

static void note_releases(const tg_draft *draft, const tg_timeline *timeline,
                          tg_plan_outline *outline) {
    int64_t offloaded[TG_MEMORY_KINDS] = {0};
    for (int i = 0; i < timeline->interval_count; i++) {
        const tg_idle_interval *interval = &timeline->intervals[i];
        if (!interval->is_released) continue;
        tg_memory_kind kind = draft->plan->slots[interval->slot].kind;
        if (interval->release == TG_WRITE_BACK && interval->recipient == TG_NONE)
            offloaded[kind] += interval->bytes;
        /* The GPU gives up its copy of another's weight, and fetches the same one again. */
        if (kind == TG_MEMORY_WEIGHTS && interval->release == TG_DROP && !interval->is_stale)
            outline->is_sharded[kind] = outline->data_parallel > 1;
    }
    double least = WORTH_NAMING * (double)draft->plan->peak_bytes[timeline->device];
    for (int kind = 0; kind < TG_MEMORY_KINDS; kind++)
        outline->is_offloaded[kind] |= (double)offloaded[kind] > least;
}

/* State is never copied, so it is sharded as soon as two devices have some. */
static bool spreads_state(const tg_plan *plan) {
    int first = TG_NONE;
    for (const tg_plan_slot *slot = plan->slots; slot < plan->slots + plan->slot_count; slot++) {
        if (slot->kind != TG_MEMORY_OPTIMIZER_STATE) continue;
        if (first != TG_NONE && slot->device != first) return true;
        first = slot->device;
    }
    return false;
}

static double share_updated_on_host(const tg_draft *draft) {
    double all = 0, on_host = 0;
    for (int v = 0; v < draft->value_count; v++) {
        const tg_draft_value *weight = &draft->values[v];
        if (weight->declared.role != TG_ROLE_PARAMETER || weight->successor == TG_NONE) continue;
        all += tg_bytes_of(draft, v);
        on_host += weight->is_on_host ? tg_bytes_of(draft, v) : 0;
    }
    return on_host > 0 ? on_host / all : 0;
}

static double share_of_passes_on_cores(const tg_plan *plan) {
    double all = 0, on_cores = 0;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
            if (plan->calls[c].phase == TG_PHASE_OPTIMIZER) continue;
            all += plan->calls[c].flops;
            on_cores += task->worker == TG_ALL_CORES ? plan->calls[c].flops : 0;
        }
    return on_cores > 0 ? on_cores / all : 0;
}

void tg_outline_strategy(tg_draft *draft, const tg_timeline *timelines) {
    tg_plan *plan = draft->plan;
    tg_plan_outline *outline = &plan->outline;
    const tg_machine *machine = draft->mesh.machine;
    int workers = 0, devices = 0;
    for (int d = 0; d < machine->device_count; d++) {
        workers += timelines[d].task_count > 0 ? machine->devices[d].workers : 0;
        devices += timelines[d].task_count > 0;
    }
    /* Under --split there can be more parts than workers, which then take them in turn. */
    degrees cut = commonest_degrees(draft);
    outline->data_parallel = (int)tg_min64(cut.data_parallel, tg_max64(workers, 1));
    outline->tensor_parallel =
        (int)tg_min64(cut.tensor_parallel, tg_max64(workers / outline->data_parallel, 1));

    bool has_replicas = outline->data_parallel > 1 && devices > 1;
    outline->is_sharded[TG_MEMORY_OPTIMIZER_STATE] = has_replicas && spreads_state(plan);
    outline->is_sharded[TG_MEMORY_GRADIENTS] =
        has_replicas && draft->strategy.shards_gradients && plan->micro_batches > 1;
    for (int d = 0; d < machine->device_count; d++) note_releases(draft, &timelines[d], outline);
    outline->updated_on_host = share_updated_on_host(draft);
    outline->passes_on_cores = share_of_passes_on_cores(plan);
    if (plan->recomputed_nodes > 0)
        outline->checkpointing = draft->strategy.recompute == TG_RECOMPUTE_CHEAP
                                     ? TG_CHECKPOINTS_SELECTIVELY
                                     : TG_CHECKPOINTS_FULLY;
}
