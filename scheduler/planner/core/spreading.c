#include "scheduler/planner/core/spreading.h"

#include "runtime/ir/spread.h"

#include <math.h>

/* An axis that runs along memory is cut at multiples of this many elements, so that the parts fill
 * their vectors and seldom write to the same cache line. */
enum { GRAIN_ALONG_MEMORY = 32 };

/* The most of the host's memory that the partial results of one call may take. */
#define SHARE_FOR_PARTIALS 0.03

/* A later cut must be this much quicker to replace an earlier one. Outer axes come first, and their
 * parts are contiguous. */
#define CLEARLY_QUICKER 0.98

typedef struct {
    const tg_device *cores;
    const tg_plan_call *call;
    bool cuts_at_any_cost; /* for tests */
    int operand_count;
    tg_rule rule;
    double bytes[TG_MAX_OPERANDS];
    /* The call's time on one core, over what its operations and bytes alone explain. */
    double slowness;
    int axis_count;
    tg_spread_axis axes[TG_MAX_AXES + 1]; /* those that can be cut, and then one that stays whole */
} cutter;

/* The views know their whole tensors, so this is the rule of the node that the call came from. */
static void read_rule(const tg_plan_call *call, tg_rule *rule) {
    tg_type inputs[TG_MAX_INPUTS];
    tg_signature node = {.name = call->op->name,
                         .attrs = call->attrs,
                         .input_count = call->input_count,
                         .output_count = call->output_count};
    for (int k = 0; k < call->input_count + call->output_count; k++) {
        const tg_view *view = &call->operands[k].view;
        tg_type *type = k < call->input_count ? &inputs[k] : &node.outputs[k - call->input_count];
        *type = (tg_type){.shape.rank = view->rank, .dtype = view->dtype};
        for (int d = 0; d < view->rank; d++) type->shape.dims[d] = view->full[d];
        if (k < call->input_count) node.inputs[k] = type;
    }
    tg_rule_init(rule);
    call->op->axes(&node, rule);
}

static const tg_operand_rule *rule_of(const cutter *self, int k) {
    int inputs = self->call->input_count;
    return k < inputs ? &self->rule.inputs[k] : &self->rule.outputs[k - inputs];
}

/* A dense operand stays dense only if nothing that encloses the cut dimension is repeated. */
static bool keeps_strides(const tg_operand_rule *rule, const tg_view *view, int dimension) {
    for (int level = 0; rule->strides == TG_STRIDES_DENSE && rule->order[level] != dimension;
         level++)
        if (view->dims[rule->order[level]] > 1) return false;
    return true;
}

/* Partial results in bf16 would each be rounded, and an update starts from its old content. */
static bool can_combine(const cutter *self, int k) {
    return self->rule.combine != TG_COMBINE_IN_ORDER && !rule_of(self, k)->is_update &&
           self->call->operands[k].view.dtype != TG_BF16;
}

/* False if the call cannot be cut along the axis. */
static bool describe_axis(const cutter *self, int axis, tg_spread_axis *cut) {
    *cut = (tg_spread_axis){.count = 1, .grain = 1};
    bool is_along_memory = false;
    for (int k = 0; k < self->operand_count; k++) {
        const tg_view *view = &self->call->operands[k].view;
        int d = tg_rule_dimension(rule_of(self, k), view->rank, axis);
        cut->dimensions[k] = (int8_t)d;
        if (d == TG_WHOLE) {
            if (k >= self->call->input_count && !can_combine(self, k)) return false;
            continue;
        }
        /* A kernel cannot be told to take a diagonal's part. */
        for (int other = 0; other < view->rank; other++)
            if (other != d && rule_of(self, k)->axes[other] == axis) return false;
        if (!keeps_strides(rule_of(self, k), view, d)) return false;
        cut->extent = view->dims[d];
        is_along_memory |=
            view->strides[d] == 1 && (k >= self->call->input_count || view->rank > 1);
    }
    if (is_along_memory && !self->cuts_at_any_cost) cut->grain = GRAIN_ALONG_MEMORY;
    return cut->extent > cut->grain;
}

static int partial_count(const tg_spread_axis *axes, int k) {
    return (axes[0].dimensions[k] == TG_WHOLE ? axes[0].count : 1) *
           (axes[1].dimensions[k] == TG_WHOLE ? axes[1].count : 1);
}

static double time_of_pass(const cutter *self, double flops, double bytes) {
    return tg_kernel_time(self->cores, self->call->work, flops, bytes) - self->cores->kernel_time;
}

/* The time of the largest part, of gathering the cores, and of combining any partial results. */
static double time_of_cut(const cutter *self, const tg_spread_axis *axes) {
    double shares[TG_SPREAD_AXES];
    for (int a = 0; a < TG_SPREAD_AXES; a++)
        shares[a] = (double)tg_start_of_stretch(&axes[a], 1) / (double)axes[a].extent;
    double bytes = 0;
    double partials = 0;
    for (int k = 0; k < self->operand_count; k++) {
        bytes += self->bytes[k] * (axes[0].dimensions[k] == TG_WHOLE ? 1 : shares[0]) *
                 (axes[1].dimensions[k] == TG_WHOLE ? 1 : shares[1]);
        if (k >= self->call->input_count && partial_count(axes, k) > 1)
            partials += self->bytes[k] * partial_count(axes, k);
    }
    if (partials > SHARE_FOR_PARTIALS * (double)self->cores->memory) return INFINITY;
    double time =
        self->slowness * time_of_pass(self, self->call->flops * shares[0] * shares[1], bytes);
    if (self->cuts_at_any_cost) return time;
    time += tg_fork_join_time(self->cores, axes[0].count * axes[1].count);
    if (partials == 0) return time;
    double alone = partials / self->cores->memory_rate;
    return time + fmin(alone, alone / self->cores->workers +
                                  tg_fork_join_time(self->cores, self->cores->workers));
}

/* The fewest stretches, up to `most`, that are as short as that many can be. */
static int useful_count(const tg_spread_axis *axis, int most) {
    int64_t grains = tg_ceil_div(axis->extent, axis->grain);
    return (int)tg_ceil_div(grains, tg_ceil_div(grains, most));
}

/* Tries the grids of at most that many parts on two axes. Returns the best time so far. */
static double try_grids(const cutter *self, tg_spread_axis *axes, int parts, double least,
                        tg_spread *best) {
    for (int most = parts; most > 1; most = parts / (parts / axes[0].count + 1)) {
        axes[0].count = useful_count(&axes[0], most);
        axes[1].count = useful_count(&axes[1], parts / axes[0].count);
        double time = time_of_cut(self, axes);
        if (axes[0].count > 1 && time < CLEARLY_QUICKER * least) {
            least = time;
            *best = (tg_spread){.axes = {axes[0], axes[1]}};
        }
        if (axes[1].extent == 1) break;
    }
    return least;
}

/* False if the call is quickest on one core. */
static bool choose_cut(cutter *self, tg_spread *best) {
    const tg_plan_call *call = self->call;
    tg_account account;
    tg_account_of(call, self->cores, false, &account);
    double alone = tg_call_time(self->cores, call, &account) - self->cores->kernel_time;
    if (alone <= (self->cuts_at_any_cost ? 0 : 2 * tg_fork_join_time(self->cores, 2))) return false;
    for (int k = 0; k < self->operand_count; k++) {
        if (call->operands[k].access == TG_NO_DATA) return false;
        const tg_view *view = &call->operands[k].view;
        self->bytes[k] = (double)tg_view_count(view) * (double)tg_dtype_size(view->dtype);
    }
    self->slowness = alone / time_of_pass(self, call->flops, call->bytes);
    read_rule(call, &self->rule);
    for (int axis = 0; axis < self->rule.axis_count; axis++)
        self->axis_count += describe_axis(self, axis, &self->axes[self->axis_count]);
    self->axes[self->axis_count] = (tg_spread_axis){.count = 1, .extent = 1, .grain = 1};
    double least = alone;
    for (int parts = self->cores->workers; parts > 1; parts = (parts + 1) / 2) {
        double before = least;
        for (int second = self->axis_count; second > 0; second--)
            for (int first = 0; first < second; first++)
                least = try_grids(self, (tg_spread_axis[]){self->axes[first], self->axes[second]},
                                  parts, least, best);
        /* Fewer parts cannot be quicker once even a perfect cut into them would be slower. */
        if (least < before && alone / ((parts + 1) >> 1) > least) break;
    }
    return least < alone;
}

/* Has the parts write their partial results side by side in a new buffer, in place of result k.
 * Returns the first of them. */
static tg_plan_operand divert_result(tg_draft *draft, const cutter *self, tg_spread *spread,
                                     int k) {
    tg_plan_operand partial = self->call->operands[k];
    int64_t *strides = TG_NEW(&draft->plan->arena, int64_t, partial.view.rank);
    tg_dense_strides(partial.view.dims, rule_of(self, k)->order, partial.view.rank, strides);
    int64_t bytes = tg_round_up((int64_t)self->bytes[k], TG_ALIGNMENT);
    for (int a = TG_SPREAD_AXES - 1; a >= 0; a--) {
        if (spread->axes[a].dimensions[k] != TG_WHOLE) continue;
        spread->axes[a].steps[k] = bytes;
        bytes *= spread->axes[a].count;
    }
    tg_draft_buffer buffer = {.bytes = bytes,
                              .value = draft->buffers[partial.access].value,
                              .input = TG_NONE,
                              .part = draft->tile_ops[draft->tile_op_count - 1].part,
                              .writer = draft->tile_op_count - 1};
    partial.view.strides = strides;
    partial.access = draft->buffer_count;
    partial.offset = 0;
    partial.fresh_bytes = bytes;
    *TG_APPEND(draft->arena, draft->buffers, draft->buffer_count) = buffer;
    return partial;
}

static tg_spread *keep_spread(tg_draft *draft, const tg_device *cores, tg_spread spread) {
    int parts = spread.axes[0].count * spread.axes[1].count;
    spread.fork_join_time = tg_fork_join_time(cores, parts);
    spread.first_part = draft->plan->part_count;
    draft->plan->part_count += parts;
    return tg_arena_copy(&draft->plan->arena, &spread, 1, sizeof spread);
}

static cutter cutter_for(const tg_draft *draft, const tg_device *cores, const tg_plan_call *call) {
    return (cutter){.cores = cores,
                    .call = call,
                    .cuts_at_any_cost = draft->options->spreads_all,
                    .operand_count = call->input_count + call->output_count};
}

/* Appends the calls that combine the partial results of the call's operand k into `result`, each
 * with as many terms as an op can take. If `continues`, what the result holds is one more term. */
static void add_combining_calls(tg_draft *draft, const cutter *self, int k, tg_plan_operand result,
                                bool continues, tg_call_list *calls) {
    tg_plan_operand partial = self->call->operands[k];
    int count = partial_count(self->call->spread->axes, k);
    int64_t step = partial.fresh_bytes / count;
    partial.fresh_bytes = 0;
    for (int next = 0; next < count; continues = true, result.fresh_bytes = 0) {
        tg_plan_call call = *self->call;
        call.operands = TG_NEW(&draft->plan->arena, tg_plan_operand, TG_MAX_INPUTS + 1);
        call.input_count = 0;
        if (continues) call.operands[call.input_count++] = result;
        call.operands[0].fresh_bytes = 0;
        for (; call.input_count < TG_MAX_INPUTS && next < count; next++, partial.offset += step)
            call.operands[call.input_count++] = partial;
        call.operands[call.input_count] = result;
        call.output_count = 1;
        call.accumulate[0] = false;
        void *attrs = tg_arena_alloc(&draft->plan->arena, 1, TG_MAX_ATTRS_SIZE);
        call.op = draft->options->insertable->combine(self->rule.combine, result.view.dtype,
                                                      call.input_count, attrs);
        call.attrs = attrs;
        call.work = TG_VECTOR_WORK;
        call.flops = 0;
        call.bytes = self->bytes[k] * (call.input_count + 1);
        call.spread = NULL;
        cutter combiner = cutter_for(draft, self->cores, &call);
        tg_spread spread;
        if (choose_cut(&combiner, &spread)) call.spread = keep_spread(draft, self->cores, spread);
        *TG_APPEND(draft->arena, calls->items, calls->count) = call;
    }
}

tg_call_list tg_spread_call(tg_draft *draft, const tg_device *cores, tg_plan_call call) {
    tg_call_list calls = {0};
    *TG_APPEND(draft->arena, calls.items, calls.count) = call;
    cutter self = cutter_for(draft, cores, &call);
    tg_spread chosen;
    if (!choose_cut(&self, &chosen)) return calls;
    tg_spread *spread = keep_spread(draft, cores, chosen);
    call.spread = spread;
    for (int k = call.input_count; k < self.operand_count; k++) {
        if (partial_count(spread->axes, k) == 1) continue;
        tg_plan_operand result = call.operands[k];
        call.operands[k] = divert_result(draft, &self, spread, k);
        add_combining_calls(draft, &self, k, result, call.accumulate[k - call.input_count], &calls);
        call.accumulate[k - call.input_count] = false;
    }
    calls.items[0] = call;
    return calls;
}
