#include "runtime/ir/axis_rule.h"

#include <string.h>

static void init_operand(tg_operand_rule *operand) {
    *operand = (tg_operand_rule){.shifted = TG_WHOLE, .step = 1};
    for (int d = 0; d < TG_MAX_RANK; d++) {
        operand->axes[d] = TG_WHOLE;
        operand->order[d] = (int8_t)d;
    }
}

void tg_rule_init(tg_rule *rule) {
    *rule = (tg_rule){.combine = TG_COMBINE_SUM};
    for (int i = 0; i < TG_MAX_INPUTS; i++) init_operand(&rule->inputs[i]);
    for (int o = 0; o < TG_MAX_OUTPUTS; o++) init_operand(&rule->outputs[o]);
}

/* An axis is known by its letter or, within '*', by its distance from the end of the '*'. */
static int8_t axis_named(tg_rule *rule, int *names, int name) {
    for (int axis = 0; axis < rule->axis_count; axis++)
        if (names[axis] == name) return (int8_t)axis;
    names[rule->axis_count] = name;
    rule->extents[rule->axis_count] = 1;
    return (int8_t)rule->axis_count++;
}

static void name_operand(tg_rule *rule, int *names, tg_operand_rule *operand, const tg_shape *shape,
                         const char *term) {
    if (*term == '*') term++;
    int leading = shape->rank - (int)strcspn(term, ",-");
    for (int d = 0; d < shape->rank; d++) {
        int name = d < leading ? d - leading : term[d - leading];
        if (name == '_' || shape->dims[d] == 1) continue;
        operand->axes[d] = axis_named(rule, names, name);
        rule->extents[operand->axes[d]] = shape->dims[d];
    }
}

static const char *next_term(const char *term) {
    const char *end = term + strcspn(term, ",-");
    return *end == ',' ? end + 1 : term;
}

void tg_rule_name_axes(tg_rule *rule, const tg_signature *node, const char *text) {
    int names[TG_MAX_AXES] = {0};
    /* Results first, so that axes are numbered from the first result's outermost dimension. */
    const char *term = strchr(text, '>') + 1;
    for (int o = 0; o < node->output_count; o++, term = next_term(term))
        name_operand(rule, names, &rule->outputs[o], &node->outputs[o].shape, term);
    term = text;
    for (int i = 0; i < node->input_count; i++, term = next_term(term))
        name_operand(rule, names, &rule->inputs[i], &node->inputs[i]->shape, term);
}

int tg_rule_dimension(const tg_operand_rule *operand, int rank, int axis) {
    for (int d = 0; d < rank && axis != TG_WHOLE; d++)
        if (operand->axes[d] == axis) return d;
    return TG_WHOLE;
}
