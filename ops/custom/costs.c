/* What a user's op says that it costs, as its axis rule and its account tell the planner and the
 * simulator. */
#include "ops/compose.h"
#include "ops/custom/custom.h"
#include "ops/insertable.h"

#include <math.h>

/* The bounds keep every predicted time finite. */
static bool is_within(const tg_custom_op *op, const char *field, double value, double least,
                      double most) {
    return (value >= least && value <= most) ||
           TG_REFUSE(TG_ERROR_ARGUMENT, "%s: %s cannot be %g; it takes a number from %g to %g",
                     op->name, field, value, least, most);
}

bool tg_take_custom_costs(const tg_custom_op *op, tg_custom_attrs *attrs) {
    static const tg_work works[] = {[TG_WORK_VECTOR] = TG_VECTOR_WORK,
                                    [TG_WORK_F32_PRODUCT] = TG_PRODUCT,
                                    [TG_WORK_BF16_PRODUCT] = TG_BF16_PRODUCT,
                                    [TG_WORK_F64_PRODUCT] = TG_F64_PRODUCT};
    if (!(op->cost >= 0 && isfinite(op->cost)))
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: the cost cannot be %g", op->name, op->cost);
    if ((size_t)op->work >= sizeof works / sizeof *works)
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: %d is no kind of work", op->name, (int)op->work);
    attrs->cost = op->cost;
    attrs->work = works[op->work];
    attrs->passes = op->passes;
    attrs->speeds[TG_DEVICE_CPU] = (tg_speed){op->cpu_efficiency, op->cpu_seconds};
    attrs->speeds[TG_DEVICE_CUDA] = (tg_speed){op->gpu_efficiency, op->gpu_seconds};
    return is_within(op, "passes", op->passes, 1e-9, 1e9) &&
           is_within(op, "cpu_efficiency", op->cpu_efficiency, 1e-6, 1) &&
           is_within(op, "gpu_efficiency", op->gpu_efficiency, 1e-6, 1) &&
           is_within(op, "cpu_seconds", op->cpu_seconds, 0, 1e6) &&
           is_within(op, "gpu_seconds", op->gpu_seconds, 0, 1e6);
}

/* The product of the extents of all the op's axes, each counted once. `dims` has each operand's. */
static double combinations(const tg_custom_attrs *attrs, const int64_t *const *dims,
                           const int *ranks) {
    tg_terms terms;
    tg_parse_terms(attrs->axes, &terms);
    bool is_counted['z' + 1] = {false};
    double count = 1;
    for (int k = 0; k < terms.count; k++) {
        const tg_term *term = &terms.terms[k];
        int leading = ranks[k] - term->length;
        if (!is_counted['*']) count *= (double)tg_product(dims[k], leading);
        is_counted['*'] |= term->has_star;
        for (int l = 0; l < term->length; l++) {
            if (!is_counted[(int)term->letters[l]]) count *= (double)dims[k][leading + l];
            is_counted[(int)term->letters[l]] = true;
        }
    }
    return count;
}

void tg_state_custom_costs(const tg_signature *node, tg_rule *rule) {
    const tg_custom_attrs *attrs = node->attrs;
    const int64_t *dims[TG_MAX_INPUTS + TG_MAX_OUTPUTS] = {0};
    int ranks[TG_MAX_INPUTS + TG_MAX_OUTPUTS] = {0};
    for (int k = 0; k < node->input_count + node->output_count; k++) {
        const tg_shape *shape = k < node->input_count ? &node->inputs[k]->shape
                                                      : &node->outputs[k - node->input_count].shape;
        dims[k] = shape->dims;
        ranks[k] = shape->rank;
    }
    rule->flops = attrs->cost * combinations(attrs, dims, ranks);
    rule->is_product = attrs->work != TG_VECTOR_WORK;
    rule->stated_work = attrs->work;
    rule->passes = attrs->passes;
    rule->speeds[TG_DEVICE_CPU] = attrs->speeds[TG_DEVICE_CPU];
    rule->speeds[TG_DEVICE_CUDA] = attrs->speeds[TG_DEVICE_CUDA];
}

void tg_account_for_custom(const tg_call *call, tg_device_kind kind, tg_account *account) {
    const tg_custom_attrs *attrs = call->attrs;
    const int64_t *dims[TG_MAX_INPUTS + TG_MAX_OUTPUTS] = {0};
    const int64_t *full[TG_MAX_INPUTS + TG_MAX_OUTPUTS] = {0};
    int ranks[TG_MAX_INPUTS + TG_MAX_OUTPUTS] = {0};
    for (int k = 0; k < call->input_count + call->output_count; k++) {
        const tg_view *view = tg_operand_of(call, k);
        dims[k] = view->dims;
        full[k] = view->full;
        ranks[k] = view->rank;
    }
    double own = combinations(attrs, dims, ranks);
    tg_launch_account launch = {.name = "custom",
                                .work = attrs->work,
                                .flops = attrs->cost * own,
                                .bytes = attrs->passes * tg_call_bytes(call),
                                .speed = attrs->speeds[kind]};
    launch.speed.seconds *= own / fmax(combinations(attrs, full, ranks), 1);
    tg_account_add(account, launch);
    for (int o = 0; o < call->output_count; o++) {
        tg_call copy;
        if (tg_needs_copy_to_update(call, o, &copy))
            tg_account_for_part(tg_insertable.copy, &copy, kind, account);
    }
}
