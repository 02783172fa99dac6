#include "scheduler/cost.h"
#include "scheduler/draft.h"

#include <math.h>
#include <stdlib.h>

/* What a program computes from the gradients, such as their norm, is part of its update. */
static tg_phase phase_of(const tg_draft *draft, const tg_graph_node *node) {
    for (int i = 0; i < node->input_count && node->phase == TG_PHASE_FORWARD; i++) {
        int producer = draft->values[node->inputs[i]].producer;
        if (producer != TG_NONE && draft->nodes[producer].phase != TG_PHASE_FORWARD)
            return TG_PHASE_OPTIMIZER;
    }
    return node->phase;
}

static void load_graph(tg_draft *draft, const tg_graph *graph) {
    draft->value_count = graph->value_count;
    draft->values = TG_NEW(draft->arena, tg_draft_value, graph->value_count);
    for (int v = 0; v < graph->value_count; v++) {
        const tg_graph_value *value = &graph->values[v];
        draft->values[v] =
            (tg_draft_value){.type = value->type,
                             .is_stored = value->is_stored,
                             .is_kept = value->is_kept,
                             .is_retired = value->is_retired,
                             .producer = TG_NONE,
                             .root = v,
                             .successor = TG_NONE,
                             .tiling = value->is_stored ? value->tiling : tg_one_tile()};
    }
    draft->node_count = graph->node_count;
    draft->nodes = TG_NEW(draft->arena, tg_draft_node, graph->node_count);
    for (int n = 0; n < graph->node_count; n++) {
        const tg_graph_node *from = &graph->nodes[n];
        tg_draft_node *node = &draft->nodes[n];
        *node = (tg_draft_node){.op = from->op,
                                .attrs = graph->attrs + from->attrs_offset,
                                .label = from->label,
                                .phase = phase_of(draft, from),
                                .input_count = from->input_count,
                                .output_count = from->output_count,
                                .first_output = from->first_output,
                                .arg_count = from->arg_count,
                                .wave_axis = TG_WHOLE};
        for (int i = 0; i < from->input_count; i++) node->inputs[i] = from->inputs[i];
        for (int a = 0; a < from->arg_count; a++) node->args[a] = from->first_arg + a;
        for (int o = 0; o < from->output_count; o++)
            draft->values[from->first_output + o].producer = n;
        for (int axis = 0; axis < TG_MAX_AXES; axis++) node->cuts[axis] = TG_UNCUT;
    }
}

static void read_rule(tg_draft *draft, tg_draft_node *node) {
    tg_signature signature = {.name = node->op->name,
                              .attrs = node->attrs,
                              .input_count = node->input_count,
                              .output_count = node->output_count};
    for (int i = 0; i < node->input_count; i++)
        signature.inputs[i] = &draft->values[node->inputs[i]].type;
    for (int o = 0; o < node->output_count; o++)
        signature.outputs[o] = draft->values[node->first_output + o].type;
    node->rule = TG_NEW(draft->arena, tg_rule, 1);
    tg_rule_init(node->rule);
    node->op->axes(&signature, node->rule);
    if (node->op->is_view)
        draft->values[node->first_output].root = draft->values[node->inputs[0]].root;
}

/* The arenas are the caller's, since longjmp would leave locals that have changed undefined. */
static bool run_passes(tg_draft *draft, const tg_graph *graph) {
    jmp_buf out_of_memory;
    draft->arena->out_of_memory = draft->plan->arena.out_of_memory = &out_of_memory;
    if (setjmp(out_of_memory)) return false;
    load_graph(draft, graph);
    if (draft->options->fusion) tg_fuse_nodes(draft);
    for (int n = 0; n < draft->node_count; n++)
        if (draft->nodes[n].op) read_rule(draft, &draft->nodes[n]);
    if (draft->economy.recompute != TG_RECOMPUTE_NOTHING) tg_recompute_nodes(draft);
    tg_order_nodes(draft);
    tg_choose_tiling(draft);
    tg_lower_nodes(draft);
    tg_merge_jobs(draft);
    tg_schedule_tasks(draft);
    tg_assign_slots(draft);
    return true;
}

static tg_plan *attempt(const tg_graph *graph, const tg_planner_options *options,
                        tg_economy economy) {
    tg_arena arena = {0};
    tg_draft draft = {
        .options = options, .economy = economy, .arena = &arena, .plan = malloc(sizeof(tg_plan))};
    if (draft.plan) *draft.plan = (tg_plan){.references = 1, .micro_batches = 1};
    bool planned = draft.plan && run_passes(&draft, graph);
    tg_arena_free(&arena);
    if (planned) return draft.plan;
    tg_plan_unref(draft.plan);
    tg_raise_out_of_memory();
    return NULL;
}

/* The peak on the fullest device, as a share of its memory. */
static double fullness(const tg_plan *plan, const tg_machine *machine) {
    double most = 0;
    for (int d = 0; d < machine->device_count; d++)
        most = fmax(most, (double)plan->peak_bytes[d] / (double)machine->devices[d].memory);
    return most;
}

/* Frees the other. */
static tg_plan *better_of(tg_plan *best, tg_plan *rival, const tg_machine *machine) {
    if (!best) return rival;
    double own = fullness(best, machine);
    double other = fullness(rival, machine);
    bool loses = own <= 1 && other <= 1 ? rival->duration < best->duration : other < own;
    tg_plan_unref(loses ? best : rival);
    return loses ? rival : best;
}

/* Halving the micro-batch again would not be enough even if it saved as much as it did last time,
 * twice over, which is more than all further halvings can. */
static bool is_hopeless(double before, double now) {
    return now - 2 * (before - now) > 1;
}

static bool is_training_step(const tg_graph *graph) {
    for (int n = 0; n < graph->node_count; n++)
        if (graph->nodes[n].phase == TG_PHASE_BACKWARD) return true;
    return false;
}

static bool can_place_all(const tg_graph *graph, const tg_planner_options *options) {
    for (int n = 0; n < graph->node_count; n++) {
        if (tg_can_place(options, graph->nodes[n].op)) continue;
        tg_raise(TG_ERROR_DEVICE, "%s: this op runs only on the CPU, and no CPU worker was started",
                 graph->nodes[n].op->name);
        return false;
    }
    return true;
}

tg_plan *tg_make_plan(const tg_graph *graph, const tg_planner_options *options) {
    if (!can_place_all(graph, options)) return NULL;
    /* What leads the tensors of another graph need not be a batch of samples at all. */
    bool trains = is_training_step(graph);
    int64_t fixed_micro_batch = trains ? options->micro_batch : 0;
    tg_plan *best = NULL;
    for (tg_recompute recompute = 0; recompute < (trains ? TG_RECOMPUTE_COUNT : 1); recompute++) {
        tg_economy economy = {fixed_micro_batch, recompute};
        for (double before = INFINITY;;) {
            tg_plan *plan = attempt(graph, options, economy);
            if (!plan) {
                tg_plan_unref(best);
                return NULL;
            }
            double now = fullness(plan, options->machine);
            if (now <= 1 && !best) return plan;
            int64_t samples = tg_ceil_div(plan->batch, plan->micro_batches);
            bool may_pay =
                !best || fullness(best, options->machine) > 1 || plan->duration < best->duration;
            /* The first halving also starts to hold all gradients at once, so it says little. */
            bool gives_up = (plan->micro_batches > 2 && is_hopeless(before, now)) ||
                            plan->micro_batches == TG_MOST_MICRO_BATCHES;
            best = better_of(best, plan, options->machine);
            if (now <= 1 || !may_pay || gives_up || samples <= 1 || fixed_micro_batch > 0) break;
            economy.micro_batch = tg_ceil_div(samples, 2);
            before = now;
        }
    }
    return best;
}
