/* The descriptor of the element-wise op, and its fusion rules, which paste two nodes' programs into
 * one. */
#include "ops/elementwise/elementwise.h"

#include "ops/elementwise/chain.h"
#include "ops/elementwise/shared_launch.h"

#include <stdio.h>

const char *tg_code_name(tg_code code) {
#define NAME(code, name, ...) [TG_CODE_##code] = #name,
    static const char *const names[] = {[TG_CODE_LOAD] = "cast",
                                        [TG_CODE_CONSTANT] = "fill",
                                        [TG_CODE_CAST] = "cast",
                                        TG_FORMULAS_FOR_ANY_TYPE(NAME) TG_FORMULAS_FOR_REALS(NAME)};
    return names[code];
}

static bool broadcast_shape(tg_signature *node) {
    tg_shape *shape = &node->outputs[0].shape;
    for (int i = 0; i < node->input_count; i++)
        if (!tg_broadcast_into(shape, &node->inputs[i]->shape))
            return TG_REFUSE(TG_ERROR_SHAPE, "%s: the shapes %s and %s do not broadcast",
                             node->name, tg_format_shape(*shape).text,
                             TG_TYPE_TEXT(node->inputs[i]));
    return true;
}

/* Roughly, in multiply-adds. */
static double cost_of(tg_code code) {
    if (code <= TG_CODE_CAST) return 0;
    if (code == TG_CODE_POW || (code >= TG_CODE_LOG1P && code <= TG_CODE_COS)) return 150;
    return code >= TG_CODE_EXP && code != TG_CODE_RELU_GRADIENT ? 20 : 2;
}

static void axes(const tg_signature *node, tg_rule *rule) {
    tg_rule_name_axes(rule, node, "*->*");
    for (int o = 0; o < node->output_count; o++) {
        rule->outputs[o].follows_inputs = true;
        rule->outputs[o].overwrites = UINT8_MAX;
    }
    const tg_program *program = node->attrs;
    const tg_shape *shape = &node->outputs[0].shape;
    for (int i = 0; i < program->length; i++)
        rule->flops +=
            cost_of(program->instructions[i].code) * (double)tg_product(shape->dims, shape->rank);
}

static void describe(const void *attrs, char *text, size_t size) {
    const tg_program *program = attrs;
    size_t length = 0;
    for (int i = 0; i < program->length && length < size; i++) {
        tg_code code = program->instructions[i].code;
        if (code > TG_CODE_CAST || (length == 0 && i == program->length - 1))
            length += (size_t)snprintf(text + length, size - length, "%s%s", length ? "+" : "",
                                       tg_code_name(code));
    }
}

/* The place of `item` in the list, to which it is added if need be; -1 if there is no room. */
static int place_in(int *list, int *count, int capacity, int item) {
    for (int i = 0; i < *count; i++)
        if (list[i] == item) return i;
    if (*count == capacity) return -1;
    list[*count] = item;
    return (*count)++;
}

/* The place of an equal instruction if there is one, which shares loads and common terms. */
static int emit(tg_program *program, tg_instruction instruction) {
    for (int i = 0; i < program->length; i++)
        if (memcmp(&program->instructions[i], &instruction, sizeof instruction) == 0) return i;
    if (program->length == TG_MAX_INSTRUCTIONS) return -1;
    program->instructions[program->length] = instruction;
    return program->length++;
}

/* Appends a node's program, in which the value `replaced` is now the instruction `replacement`.
 * Returns the place of its result, or -1 if there is no room. */
static int paste(tg_fusable *fused, const tg_fusable *node, int replaced, int replacement) {
    tg_program *program = (tg_program *)fused->attrs;
    const tg_program *pasted = (const tg_program *)node->attrs;
    int places[TG_MAX_INSTRUCTIONS];
    int place = -1;
    for (int i = 0; i < pasted->length; i++) {
        tg_instruction instruction = pasted->instructions[i];
        int first = instruction.operands[0];
        if (instruction.code == TG_CODE_LOAD && node->inputs[first] == replaced) {
            instruction.code = TG_CODE_CAST;
            first = replacement;
        } else if (instruction.code == TG_CODE_LOAD) {
            first =
                place_in(fused->inputs, &fused->input_count, TG_MAX_INPUTS, node->inputs[first]);
        } else if (instruction.code == TG_CODE_CONSTANT) {
            first = place_in(fused->args, &fused->arg_count, TG_MAX_ARGS, node->args[first]);
        } else {
            first = places[first];
        }
        if (first < 0) return -1;
        instruction.operands[0] = (uint8_t)first;
        for (int k = 1; k < tg_code_arity(instruction.code); k++)
            instruction.operands[k] = (uint8_t)places[instruction.operands[k]];
        bool does_nothing = instruction.code == TG_CODE_CAST &&
                            program->instructions[first].dtype == instruction.dtype;
        place = places[i] = does_nothing ? first : emit(program, instruction);
        if (place < 0) return -1;
    }
    return place;
}

/* Whether the node is an activation that each of its readers should compute again, even though
 * there are several. Reading the activation's input moves no more bytes than reading its result,
 * and the gradient keeps that input anyway. So if every reader repeats the activation, as in a
 * gated MLP, its result is never stored. */
static bool is_gate_to_repeat(const tg_fusable *node) {
    return (tg_is_only_formula(node, TG_CODE_SILU) || tg_is_only_formula(node, TG_CODE_GELU) ||
            tg_is_only_formula(node, TG_CODE_GELU_TANH)) &&
           node->input_types[0]->dtype == node->type->dtype;
}

static bool fuse(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                 tg_fusable *fused) {
    if (producer->op != consumer->op) return false;
    /* Fusing repeats the work of a producer that has other readers, or that is broadcast to a
     * larger shape. A constant is always cheap enough for that. A shared activation may be too, if
     * it is not broadcast. */
    bool is_constant =
        producer->input_count == 0 && ((const tg_program *)producer->attrs)->length == 1;
    if (!is_constant && ((shared && !is_gate_to_repeat(producer)) ||
                         !tg_shape_equal(producer->type->shape, consumer->type->shape)))
        return false;
    *fused = (tg_fusable){.op = &tg_op_elementwise};
    int inner = paste(fused, producer, -1, 0);
    return inner >= 0 && paste(fused, consumer, producer->result, inner) ==
                             ((tg_program *)fused->attrs)->length - 1;
}

static bool ends_in_formula(const tg_fusable *node) {
    const tg_program *program = (const tg_program *)node->attrs;
    return program->instructions[program->length - 1].code > TG_CODE_CAST;
}

/* Two chains become one pass where one of them reads nothing that the other does not, as with the
 * two gradients of a gated product. */
static bool fuse_sibling(const tg_fusable *first, const tg_fusable *second, tg_fusable *fused) {
    if (second->op != first->op || first->output_count > 1 || second->output_count > 1 ||
        !ends_in_formula(first) || !ends_in_formula(second) ||
        !tg_shape_equal(first->type->shape, second->type->shape))
        return false;
    *fused = (tg_fusable){.op = &tg_op_elementwise};
    tg_program *program = (tg_program *)fused->attrs;
    int further = paste(fused, second, -1, 0);
    if (further < 0 || paste(fused, first, -1, 0) != program->length - 1) return false;
    program->further_results[0] = (uint8_t)further;
    return fused->input_count <= tg_max64(first->input_count, second->input_count) &&
           fused->input_count + 2 <= TG_LOOP_VIEWS;
}

bool tg_is_only_formula(const tg_fusable *node, tg_code code) {
    const tg_program *program = (const tg_program *)node->attrs;
    return node->op == &tg_op_elementwise && node->input_count == 1 && program->length == 2 &&
           program->instructions[1].code == code;
}

bool tg_is_plain_sum(const tg_fusable *node) {
    const tg_program *program = (const tg_program *)node->attrs;
    if (node->op != &tg_op_elementwise || node->input_count != 2 || program->length != 3 ||
        node->inputs[0] == node->inputs[1] || program->instructions[2].code != TG_CODE_ADD)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->input_types[i]->dtype != node->type->dtype ||
            !tg_shape_equal(node->input_types[i]->shape, node->type->shape))
            return false;
    return true;
}

bool tg_fuse_relu(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                  tg_fusable *fused) {
    if (shared || !tg_is_only_formula(consumer, TG_CODE_RELU) ||
        consumer->type->dtype != producer->type->dtype ||
        !tg_shape_equal(consumer->type->shape, producer->type->shape))
        return false;
    *fused = *producer;
    return true;
}

int tg_other_addend(const tg_fusable *producer, const tg_fusable *consumer, bool shared) {
    const tg_program *program = (const tg_program *)consumer->attrs;
    if (shared || consumer->op != &tg_op_elementwise || consumer->input_count != 2 ||
        consumer->inputs[0] == consumer->inputs[1] || program->length != 3 ||
        program->instructions[2].code != TG_CODE_ADD ||
        consumer->type->dtype != producer->type->dtype ||
        !tg_shape_equal(consumer->type->shape, producer->type->shape))
        return -1;
    return consumer->inputs[consumer->inputs[0] == producer->result];
}

const tg_op tg_op_elementwise = {
    .name = "elementwise",
    .attrs_size = sizeof(tg_program),
    .shape = broadcast_shape,
    .axes = axes,
    .gradient = tg_elementwise_gradient,
    .fuse = fuse,
    .fuse_sibling = fuse_sibling,
    .takes_siblings_last = true,
    .account = tg_elementwise_account,
    .describe = describe,
    .cpu = TG_CPU_KERNELS(elementwise),
    .cuda = TG_CUDA_KERNEL(elementwise),
    .sharing_limit = tg_elementwise_sharing_limit,
    .cuda_shared_launch = TG_CUDA_SHARED_LAUNCH(elementwise),
};
