/* tg_apply and its variants check a user's definition of an op, copy it into a node's attributes,
 * and record the node. */
#include "ops/compose.h"
#include "ops/custom/custom.h"

#include <stdio.h>
#include <string.h>

_Static_assert(TG_CUSTOM_MAX_INPUTS == TG_MAX_INPUTS && TG_CUSTOM_MAX_RESULTS == TG_MAX_OUTPUTS &&
                   TG_CUSTOM_MAX_NUMBERS <= TG_MAX_ARGS &&
                   sizeof(tg_custom_attrs) <= TG_MAX_ATTRS_SIZE,
               "a node holds all that a user's op may have");

static void axes(const tg_signature *node, tg_rule *rule) {
    const tg_custom_attrs *attrs = node->attrs;
    char text[sizeof attrs->axes];
    for (size_t c = 0; c < sizeof text; c++)
        text[c] = (char)(attrs->axes[c] >= 'A' && attrs->axes[c] <= 'Z' ? '_' : attrs->axes[c]);
    tg_rule_name_axes(rule, node, text);
    for (int i = 0; i < node->input_count; i++) rule->inputs[i].strides = TG_STRIDES_DENSE;
    for (int o = 0; o < node->output_count; o++) rule->outputs[o].strides = TG_STRIDES_DENSE;
    for (int o = 0; o < node->output_count; o++) {
        rule->outputs[o].is_update = attrs->updates[o] >= 0;
        if (attrs->updates[o] >= 0)
            rule->outputs[o].overwrites = (uint8_t)(1U << attrs->updates[o]);
    }
    tg_state_custom_costs(node, rule);
}

static void describe(const void *attrs, char *text, size_t size) {
    snprintf(text, size, "%s", ((const tg_custom_attrs *)attrs)->name);
}

#define CUSTOM_OP                                                                                  \
    .attrs_size = sizeof(tg_custom_attrs), .axes = axes, .gradient = tg_custom_gradient,           \
    .describe = describe, .holds_addresses = true, .is_custom = true,                              \
    .account = tg_account_for_custom,                                                              \
    .cpu = {tg_run_custom_on_cpu, tg_run_custom_on_cpu, tg_run_custom_on_cpu}

/* Two descriptors, since the planner keeps an op without a CUDA kernel on the CPU. Neither is in
 * startup/op_table.c, which lists the ops that tilegrad itself implements. */
static const tg_op on_any_device = {.name = "custom", CUSTOM_OP, .cuda = tg_run_custom_on_gpu};
static const tg_op on_the_cpu = {.name = "custom", CUSTOM_OP};

static bool copy_name(const char *name, tg_custom_attrs *attrs) {
    size_t length = 0;
    while (name && (unsigned char)name[length] >= ' ' && length < sizeof attrs->name) length++;
    if (length == 0 || length == sizeof attrs->name || name[length])
        return TG_REFUSE(TG_ERROR_ARGUMENT,
                         "apply: an op needs a name of 1 to %zu bytes, with no control character",
                         sizeof attrs->name - 1);
    memcpy(attrs->name, name, length);
    return true;
}

static bool copy_axes(const tg_custom_op *op, tg_custom_attrs *attrs, tg_terms *terms) {
    if (!op->axes || strlen(op->axes) >= sizeof attrs->axes)
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: the axes must be a text of at most %zu characters",
                         op->name, sizeof attrs->axes - 1);
    char *next = attrs->axes;
    for (const char *character = op->axes; *character; character++)
        if (*character != ' ') *next++ = *character;
    const char *flaw = tg_parse_terms(attrs->axes, terms);
    return !flaw ||
           TG_REFUSE(TG_ERROR_ARGUMENT, "%s: in the axes \"%s\", %s", op->name, op->axes, flaw);
}

static bool check_use(const tg_custom_op *op, const tg_terms *terms, tg_tensor *const *inputs,
                      size_t count, size_t result_count) {
    if (!op->on_cpu) return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: the CPU kernel is NULL", op->name);
    if (count != (size_t)terms->input_count ||
        result_count != (size_t)(terms->count - terms->input_count))
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: \"%s\" is not for %zu inputs and %zu results",
                         op->name, op->axes, count, result_count);
    return inputs || TG_REFUSE(TG_ERROR_ARGUMENT, "%s: the list of inputs is NULL", op->name);
}

static bool are_same_terms(const tg_term *a, const tg_term *b) {
    return a->has_star == b->has_star && a->length == b->length &&
           memcmp(a->letters, b->letters, (size_t)a->length) == 0;
}

/* NULL, or why the result cannot update the input that the op names for it. */
static const char *flaw_of_update(const tg_custom_op *op, const tg_terms *terms, int result) {
    size_t input = op->updates[result];
    if (input >= (size_t)terms->input_count) return "there is no such input";
    for (int earlier = 0; earlier < result; earlier++)
        if (op->updates[earlier] == input) return "another result does";
    if (!are_same_terms(&terms->terms[input], &terms->terms[terms->input_count + result]))
        return "their axes differ";
    if (op->input_dtypes[input] != op->result_dtypes[result]) return "their types differ";
    if (tg_is_summed(terms, result))
        return "it lacks an axis that may be cut; a capital letter keeps an axis whole";
    return NULL;
}

static bool copy_updates(const tg_custom_op *op, const tg_terms *terms, tg_custom_attrs *attrs) {
    memset(attrs->updates, -1, sizeof attrs->updates);
    for (int o = 0; o < terms->count - terms->input_count; o++) {
        if (op->updates[o] == TG_NO_INPUT) continue;
        const char *flaw = flaw_of_update(op, terms, o);
        if (flaw)
            return TG_REFUSE(TG_ERROR_ARGUMENT,
                             "%s: result %d of \"%s\" cannot update input %zu, since %s", op->name,
                             o, op->axes, op->updates[o], flaw);
        attrs->updates[o] = (int8_t)op->updates[o];
    }
    return true;
}

static bool apply(const tg_custom_op *given, tg_tensor *const *inputs, size_t count,
                  tg_tensor **results, size_t result_count) {
    if (!given || !results)
        return TG_REFUSE(TG_ERROR_ARGUMENT, "apply: the op or the list of results is NULL");
    tg_custom_op op = tg_custom_op_defaults(NULL, NULL, NULL);
    if (tg_take_options("apply", &op, given) != TG_OK) return false;
    tg_custom_attrs attrs = {
        .cpu = op.on_cpu, .cuda = op.on_cuda, .gradient = op.gradient, .data = op.data};
    tg_arg args[TG_CUSTOM_MAX_NUMBERS];
    for (int a = 0; a < TG_CUSTOM_MAX_NUMBERS; a++) args[a].number = op.numbers[a];
    tg_request request = {.op = op.on_cuda ? &on_any_device : &on_the_cpu,
                          .name = op.name,
                          .attrs = &attrs,
                          .arg_count = TG_CUSTOM_MAX_NUMBERS,
                          .args = args,
                          .input_count = (int)count,
                          .output_count = (int)result_count};
    tg_terms terms;
    if (!copy_name(op.name, &attrs) || !copy_axes(&op, &attrs, &terms) ||
        !check_use(&op, &terms, inputs, count, result_count) ||
        !tg_take_custom_costs(&op, &attrs) || !copy_updates(&op, &terms, &attrs) ||
        !tg_infer_custom_shapes(&op, &terms, inputs, request.outputs))
        return false;
    for (size_t i = 0; i < count; i++) request.inputs[i] = inputs[i];
    return tg_usable(op.name, tg_record(&request, results));
}

tg_status tg_apply_all(const tg_custom_op *op, tg_tensor *const *inputs, size_t count,
                       tg_tensor **results, size_t result_count) {
    if (apply(op, inputs, count, results, result_count)) return TG_OK;
    for (size_t o = 0; o < result_count && results; o++) results[o] = tg_error_tensor();
    return tg_latest_error();
}

tg_tensor *tg_apply(const tg_custom_op *op, tg_tensor *const *inputs, size_t count) {
    tg_tensor *result = NULL;
    tg_apply_all(op, inputs, count, &result, 1);
    return result;
}

/* The count of the op's results, or 0 after raising an error. */
static size_t count_updates(const tg_custom_op *op) {
    tg_custom_attrs attrs = {0};
    tg_terms terms;
    if (!copy_name(op->name, &attrs) || !copy_axes(op, &attrs, &terms)) return 0;
    for (int o = 0; o < terms.count - terms.input_count; o++)
        if (op->updates[o] == TG_NO_INPUT)
            return TG_REFUSE(TG_ERROR_ARGUMENT,
                             "%s: result %d updates no input; set `updates`, or use tg_apply",
                             op->name, o);
    return (size_t)(terms.count - terms.input_count);
}

/* The results are released at once. While a tensor named one, the next update could not have its
 * memory. */
tg_status tg_apply_in_place(const tg_custom_op *given, tg_tensor *const *inputs, size_t count) {
    if (!given) return tg_raise(TG_ERROR_ARGUMENT, "apply_in_place: the op is NULL");
    tg_scope scope = tg_scope_begin();
    tg_custom_op op = tg_custom_op_defaults(NULL, NULL, NULL);
    size_t updates =
        tg_take_options("apply_in_place", &op, given) == TG_OK ? count_updates(&op) : 0;
    tg_tensor *results[TG_CUSTOM_MAX_RESULTS];
    if (updates > 0 && apply(&op, inputs, count, results, updates))
        for (size_t o = 0; o < updates; o++) tg_assign(inputs[op.updates[o]], results[o]);
    return tg_scope_pass(scope);
}
