#include "simulation/effort.h"

#include "ops/cross_entropy/linear.h"

#include <math.h>
#include <string.h>

/* An op that the file does not list is slower than its size explains by up to this. */
#define MOST_UNLISTED_BIAS 1.3

static bool is_op(const tg_plan_call *call, const char *name) {
    return strcmp(call->op->name, name) == 0;
}

static double view_bytes(const tg_view *view) {
    double bytes = (double)tg_dtype_size(view->dtype);
    for (int d = 0; d < view->rank; d++)
        if (view->strides[d] != 0 || view->dims[d] == 0) bytes *= (double)view->dims[d];
    return bytes;
}

double tg_operand_bytes(const tg_plan_call *call, int operand) {
    double bytes = view_bytes(&call->operands[operand].view);
    int output = operand - call->input_count;
    if (output >= 0) return call->accumulate[output] ? 2 * bytes : bytes;
    /* A look-up reads only the rows that it wants. */
    bool looks_up = is_op(call, "embedding") || is_op(call, "gather");
    return looks_up ? fmin(bytes, view_bytes(&call->operands[call->input_count].view)) : bytes;
}

static tg_rule rule_of(const tg_op *op, const tg_signature *node) {
    tg_rule rule;
    tg_rule_init(&rule);
    op->axes(node, &rule);
    return rule;
}

double tg_product_flops(const tg_graph *graph) {
    double flops = 0;
    for (const tg_graph_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        tg_signature signature = {.name = node->op->name,
                                  .attrs = graph->attrs + node->attrs_offset,
                                  .input_count = node->input_count,
                                  .output_count = node->output_count};
        for (int i = 0; i < node->input_count; i++)
            signature.inputs[i] = &graph->values[node->inputs[i]].type;
        for (int o = 0; o < node->output_count; o++)
            signature.outputs[o] = graph->values[node->first_output + o].type;
        tg_rule rule = rule_of(node->op, &signature);
        if (rule.is_product) flops += rule.flops;
    }
    return flops;
}

static void find_product_shape(const tg_plan_call *call, tg_effort *effort) {
    const tg_view *result = &call->operands[call->input_count].view;
    double elements = (double)tg_view_count(result);
    double last = result->rank > 0 ? (double)result->dims[result->rank - 1] : 1;
    effort->batches = 1;
    if (is_op(call, "matmul")) {
        effort->columns = last;
        /* Batches that share their second factor are rows of one product. */
        if (call->operands[1].view.rank > 2)
            effort->batches = (double)tg_product(result->dims, result->rank - 2);
    } else if (is_op(call, "linear_cross_entropy")) {
        effort->columns = (double)call->operands[TG_LOSS_WEIGHT].view.dims[0];
        elements *= effort->columns;
    } else if (is_op(call, "conv2d_weight_gradient")) {
        effort->columns = (double)result->dims[0];
    } else if (is_op(call, "conv2d") || is_op(call, "conv2d_input_gradient")) {
        effort->columns = (double)result->dims[1];
    } else {
        /* Attention takes its queries a block at a time, however narrow the heads are. */
        effort->columns = 128;
        elements *= 128 / fmax(last, 1);
    }
    effort->columns = fmax(effort->columns, 1);
    effort->batches = fmax(effort->batches, 1);
    effort->rows = fmax(elements / effort->columns / effort->batches, 1);
}

tg_effort tg_effort_of(const tg_plan_call *call, bool allows_tf32) {
    tg_effort effort = {.op = call->op->name, .kind = TG_NO_PRODUCT, .flops = call->flops};
    for (int k = 0; k < call->input_count + call->output_count; k++)
        effort.bytes += tg_operand_bytes(call, k);
    if (call->work == TG_VECTOR_WORK) return effort;
    bool is_bf16 = call->work == TG_BF16_PRODUCT;
    effort.kind = is_bf16       ? TG_PRODUCT_IN_BF16
                  : allows_tf32 ? TG_PRODUCT_IN_TF32
                                : TG_PRODUCT_IN_F32;
    for (int i = 0; i < 2 && is_bf16; i++)
        if (call->operands[i].view.dtype == TG_F32) effort.cast_bytes += tg_operand_bytes(call, i);
    find_product_shape(call, &effort);
    return effort;
}

static double rate_for(const tg_processor *processor, tg_arithmetic kind) {
    if (kind == TG_NO_PRODUCT) return processor->vector_rate;
    if (kind == TG_PRODUCT_IN_BF16) return processor->bf16_product_rate;
    bool has_tf32 = kind == TG_PRODUCT_IN_TF32 && processor->tf32_product_rate > 0;
    return has_tf32 ? processor->tf32_product_rate : processor->product_rate;
}

static double round_up(double count, double multiple) {
    return ceil(count / multiple) * multiple;
}

/* A thin product is slow because each byte that it packs serves few operations, and because it
 * leaves lanes of the vectors empty. */
static double core_time(const tg_processor *cpu, const tg_effort *effort) {
    enum { LANES = 16 };
    double moving = (effort->bytes - effort->cold_bytes + effort->cast_bytes) / cpu->cache_rate;
    double computing = effort->flops / rate_for(cpu, effort->kind);
    if (effort->kind == TG_NO_PRODUCT) return cpu->kernel_time + moving + computing;
    return cpu->product_time + moving +
           computing * round_up(effort->columns, LANES) / effort->columns;
}

/* A GPU runs a product in waves of one block of the result for each multiprocessor. The library
 * takes the best size of block, and with few blocks it also cuts the sums into parts. The constants
 * are fitted to XLA's table of measured products on an H100. */
static double gpu_product_time(const tg_processor *gpu, const tg_effort *effort) {
    static const struct {
        double rows, columns, efficiency;
    } blocks[] = {{128, 256, 1.05}, {256, 128, 1.05}, {128, 128, 1.0}, {128, 64, 0.84},
                  {64, 128, 0.84},  {64, 64, 0.61},   {32, 32, 0.25}};
    /* A block's start and end cost as much as this many terms of its sums. */
    const double ramp = effort->kind == TG_PRODUCT_IN_F32 ? 16 : 96;
    double elements = effort->batches * effort->rows * effort->columns;
    double terms = effort->flops / (2 * elements);
    double best = INFINITY;
    for (int b = 0; b < TG_COUNT_OF(blocks); b++) {
        double count = effort->batches * ceil(effort->rows / blocks[b].rows) *
                       ceil(effort->columns / blocks[b].columns);
        double per_term = 2 * blocks[b].rows * blocks[b].columns /
                          (blocks[b].efficiency * rate_for(gpu, effort->kind));
        for (int parts = 1; parts <= 256; parts *= 2) {
            double joining = parts == 1 ? 0
                                        : gpu->kernel_time + (parts + 1) * elements *
                                                                 sizeof(float) / gpu->memory_rate;
            best = fmin(best, joining + round_up(count * parts, gpu->count) * per_term *
                                            (terms / parts + ramp));
        }
    }
    return best;
}

static double gpu_time(const tg_processor *gpu, const tg_effort *effort) {
    double computing = effort->kind == TG_NO_PRODUCT ? effort->flops / gpu->vector_rate
                                                     : gpu_product_time(gpu, effort);
    /* A cast reads 4 bytes and writes 2, and the product then reads 2 in place of 4. */
    double casting =
        effort->cast_bytes > 0 ? gpu->kernel_time + 1.5 * effort->cast_bytes / gpu->memory_rate : 0;
    return casting + gpu->kernel_time +
           fmax(computing, (effort->bytes - effort->cast_bytes / 2) / gpu->memory_rate);
}

double tg_effort_time(const tg_processor *processor, const tg_effort *effort) {
    return processor->kind == TG_DEVICE_CPU ? core_time(processor, effort)
                                            : gpu_time(processor, effort);
}

double tg_buffers_factor(int buffers) {
    enum { USUAL = 3, TO_DOUBLE = 16 };
    return 1 + (double)(buffers - USUAL) / TO_DOUBLE;
}

/* SplitMix64's finalizer. */
static uint64_t mix(uint64_t bits) {
    bits += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Above 0, and up to 1. */
static double fraction_of(uint64_t bits) {
    return (double)((bits >> 11) + 1) * 0x1p-53;
}

double tg_bias_of(const tg_processor *processor, const char *op) {
    for (int b = 0; b < processor->bias_count; b++)
        if (strcmp(processor->biases[b].op, op) == 0) return processor->biases[b].factor;
    uint64_t bits = processor->kind;
    while (*op) bits = mix(bits + (unsigned char)*op++);
    return pow(MOST_UNLISTED_BIAS, fraction_of(bits));
}

/* Normal, and cut off at three deviations. */
double tg_noise_of(double deviation, uint64_t seed, int64_t task) {
    uint64_t bits = mix(mix(seed) + (uint64_t)task);
    double normal = sqrt(-2 * log(fraction_of(bits))) * cos(2 * M_PI * fraction_of(mix(bits)));
    return 1 + deviation * fmin(fmax(normal, -3), 3);
}
