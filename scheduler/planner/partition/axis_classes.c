/* Finds the axis classes, by union-find over the dimensions of all values. */
#include "scheduler/planner/partition/axis_classes.h"

int tg_class_of_dimension(tg_axis_class *classes, int value, int dimension) {
    int member = value * TG_MAX_RANK + dimension;
    while (classes[member].parent != member) {
        classes[member].parent = classes[classes[member].parent].parent;
        member = classes[member].parent;
    }
    return member;
}

/* TG_NONE if the operand lacks the axis. A dimension that a slice or a concat shifts is not tied
 * either, since equal fractions of it would not line up with those of the result. */
static int class_in_operand(tg_axis_class *classes, const tg_draft_node *node, int operand,
                            int axis) {
    const tg_operand_rule *rule = tg_operand_rule_of(node, operand);
    int dimension = tg_rule_dimension(rule, TG_MAX_RANK, axis);
    if (dimension == TG_WHOLE || dimension == rule->shifted) return TG_NONE;
    return tg_class_of_dimension(classes, tg_operand_value(node, operand), dimension);
}

int tg_class_of_axis(tg_axis_class *classes, const tg_draft_node *node, int axis) {
    int found = TG_NONE;
    for (int k = 0; k < tg_operand_count(node) && found == TG_NONE; k++)
        found = class_in_operand(classes, node, k, axis);
    return found;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void unite(tg_axis_class *classes, int a, int b) {
    if (a == TG_NONE || b == TG_NONE) return;
    int root = a < b ? a : b;
    classes[root].units = common_divisor(classes[a].units, classes[b].units);
    classes[a].parent = classes[b].parent = root;
}

/* A reshape turns groups of dimensions into others, as [N, T] into [N * T]. Only the outermost
 * dimensions of two such groups are tied, since cutting those gives the same elements in both. */
static void unite_groups(const tg_draft *draft, tg_axis_class *classes, const tg_draft_node *node) {
    const tg_shape *from = &draft->values[node->inputs[0]].type.shape;
    const tg_shape *to = &draft->values[node->first_output].type.shape;
    tg_dimension_group groups[TG_MAX_RANK];
    for (int g = tg_find_dimension_groups(from, to, groups) - 1; g >= 0; g--) {
        int64_t a = from->dims[groups[g].from_first];
        int64_t b = to->dims[groups[g].to_first];
        if (a % b == 0 || b % a == 0)
            unite(classes, tg_class_of_dimension(classes, node->inputs[0], groups[g].from_first),
                  tg_class_of_dimension(classes, node->first_output, groups[g].to_first));
    }
}

bool tg_value_has_class(const tg_draft *draft, tg_axis_class *classes, int value, int class) {
    for (int d = 0; d < draft->values[value].type.shape.rank; d++)
        if (tg_class_of_dimension(classes, value, d) == class) return true;
    return false;
}

tg_axis_class *tg_find_classes(tg_draft *draft) {
    tg_axis_class *classes =
        TG_NEW(draft->arena, tg_axis_class, (size_t)draft->value_count * TG_MAX_RANK);
    for (int member = 0; member < draft->value_count * TG_MAX_RANK; member++) {
        const tg_shape *shape = &draft->values[member / TG_MAX_RANK].type.shape;
        classes[member] = (tg_axis_class){member, shape->dims[member % TG_MAX_RANK], 0};
    }
    for (int n = 0; n < draft->node_count; n++) {
        const tg_draft_node *node = &draft->nodes[n];
        if (node->rule->regroups) unite_groups(draft, classes, node);
        for (int axis = 0; axis < node->rule->axis_count; axis++)
            for (int k = 0; k < tg_operand_count(node); k++)
                unite(classes, tg_class_of_axis(classes, node, axis),
                      class_in_operand(classes, node, k, axis));
    }
    for (int n = 0; n < draft->node_count; n++) {
        const tg_draft_node *node = &draft->nodes[n];
        for (int axis = 0; axis < node->rule->axis_count && !node->op->is_view; axis++) {
            int class = tg_class_of_axis(classes, node, axis);
            if (class == TG_NONE) continue;
            classes[class].time += tg_node_time(draft, node, tg_device_of(&draft->mesh, 0)) /
                                   draft->mesh.tp_group_count;
        }
    }
    return classes;
}
