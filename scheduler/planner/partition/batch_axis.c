/* Which axis class is the batch. The program says so (tilegrad/roles.h), on one value or a few, and
 * the axis rules carry that to all the others. */
#include "scheduler/planner/partition/partition.h"
#include "scheduler/planner/partition/steps.h"

#include <math.h>

static int class_count(const tg_draft *draft) {
    return draft->value_count * TG_MAX_RANK;
}

/* TG_NONE if no score is above 0. */
static int highest(const tg_draft *draft, const double *scores) {
    int best = TG_NONE;
    for (int class = 0; class < class_count(draft); class ++)
        if (scores[class] > (best == TG_NONE ? 0 : scores[best])) best = class;
    return best;
}

static void rule_out(const tg_draft *draft, tg_axis_class *classes, int value, double *scores) {
    for (int d = 0; d < draft->values[value].type.shape.rank; d++)
        scores[tg_class_of_dimension(classes, value, d)] = -INFINITY;
}

static int stated_batch(const tg_draft *draft, tg_axis_class *classes) {
    double *bytes = TG_NEW(draft->arena, double, class_count(draft));
    for (int v = 0; v < draft->value_count; v++)
        for (int d = 0; d < draft->values[v].type.shape.rank; d++)
            if (draft->values[v].declared.batch_axes >> d & 1)
                bytes[tg_class_of_dimension(classes, v, d)] += tg_bytes_of(draft, v);
    return highest(draft, bytes);
}

/* Layers are also applied to what is no batch. The product of two adapters has a weight's rows,
 * which their roles tell, and a table of positions is looked up once for all samples, which makes
 * it the smaller of the two candidates. */
static int implied_batch(const tg_draft *draft, tg_axis_class *classes) {
    double *bytes = TG_NEW(draft->arena, double, class_count(draft));
    for (int v = 0; v < draft->value_count; v++) {
        if (draft->values[v].declared.role != TG_ROLE_NONE) rule_out(draft, classes, v, bytes);
        if (draft->values[v].implies_batch)
            bytes[tg_class_of_dimension(classes, v, 0)] += tg_bytes_of(draft, v);
    }
    return highest(draft, bytes);
}

bool tg_declares_batch(const tg_draft *draft) {
    for (int v = 0; v < draft->value_count; v++)
        if (draft->values[v].declared.batch_axes || draft->values[v].implies_batch) return true;
    return false;
}

void tg_mark_batch(tg_draft *draft) {
    tg_axis_class *classes = tg_find_classes(draft);
    int batch = stated_batch(draft, classes);
    if (batch == TG_NONE) batch = implied_batch(draft, classes);
    for (int v = 0; v < draft->value_count; v++)
        for (int d = 0; d < draft->values[v].type.shape.rank; d++)
            if (tg_class_of_dimension(classes, v, d) == batch)
                draft->values[v].batch_dimensions |= (uint8_t)(1U << d);
}

/* A value that was fused away keeps its mark, but no node spends time on its class. */
int tg_class_of_batch(const tg_draft *draft, tg_axis_class *classes) {
    double *times = TG_NEW(draft->arena, double, class_count(draft));
    for (int v = 0; v < draft->value_count; v++) {
        for (int d = 0; d < draft->values[v].type.shape.rank; d++) {
            int class = tg_class_of_dimension(classes, v, d);
            if (draft->values[v].batch_dimensions >> d & 1 && classes[class].units > 1)
                times[class] = classes[class].time;
        }
    }
    return highest(draft, times);
}

/* Slices of an outermost dimension are contiguous, so the class that is outermost in the most bytes
 * of results is the one to take. Weights, and whatever is updated in place, stay in memory however
 * they are cut, and data_parallel.c already shares them out, so their classes are left alone. */
int tg_class_to_slice(const tg_draft *draft, tg_axis_class *classes) {
    double *bytes = TG_NEW(draft->arena, double, class_count(draft));
    for (int v = 0; v < draft->value_count; v++)
        if (draft->values[v].declared.role != TG_ROLE_NONE || draft->values[v].successor != TG_NONE)
            rule_out(draft, classes, v, bytes);
    for (int n = 0; n < draft->node_count; n++) {
        int result = draft->nodes[n].first_output;
        if (draft->nodes[n].op->is_view || draft->values[result].type.shape.rank == 0) continue;
        int class = tg_class_of_dimension(classes, result, 0);
        if (classes[class].units > 1) bytes[class] += tg_bytes_of(draft, result);
    }
    return highest(draft, bytes);
}
