/* Prices calls on cores and launches on GPUs, from the rates of a machine file. */
#include "simulation/effort.h"

#include <math.h>
#include <string.h>

/* The largest bias that is drawn for an op that the machine file does not list. */
#define MOST_UNLISTED_BIAS 1.3

double tg_operand_bytes(const tg_plan_call *call, int operand) {
    int output = operand - call->input_count;
    return tg_view_bytes(&call->operands[operand].view) *
           (output >= 0 && call->accumulate[output] ? 2 : 1);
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

static tg_arithmetic arithmetic_of(tg_work work, bool allows_tf32) {
    if (work == TG_VECTOR_WORK) return TG_NO_PRODUCT;
    if (work == TG_BF16_PRODUCT) return TG_PRODUCT_IN_BF16;
    if (work == TG_F64_PRODUCT) return TG_PRODUCT_IN_F64;
    return allows_tf32 ? TG_PRODUCT_IN_TF32 : TG_PRODUCT_IN_F32;
}

/* The width of a product's result. If the account states no shape, the op is taken to make its
 * first result by one plain product. */
static double columns_of(const tg_plan_call *call, const tg_account *account) {
    for (int i = 0; i < account->count; i++)
        if (account->launches[i].product.columns > 0)
            return (double)account->launches[i].product.columns;
    const tg_view *result = &call->operands[call->input_count].view;
    return result->rank > 0 ? fmax((double)result->dims[result->rank - 1], 1) : 1;
}

tg_effort tg_effort_of(const tg_plan_call *call) {
    tg_account account;
    tg_account_of(call, &(tg_device){.kind = TG_DEVICE_CPU}, false, &account);
    tg_effort effort = {.op = call->op->name,
                        .kind = arithmetic_of(call->work, false),
                        .flops = call->flops,
                        .passes = 1,
                        .columns = columns_of(call, &account)};
    double stated = 0;
    for (int i = 0; i < account.count; i++)
        stated += (double)account.launches[i].repeats * account.launches[i].bytes;
    for (int k = 0; k < call->input_count + call->output_count; k++)
        effort.bytes += tg_operand_bytes(call, k);
    effort.skipped_bytes = fmax(effort.bytes - stated, 0);
    if (call->op->is_custom) {
        effort.speed = account.launches->speed;
        effort.skipped_bytes = 0;
        effort.passes = stated / fmax(effort.bytes, 1);
        effort.bytes = stated;
        return effort;
    }
    effort.bytes -= effort.skipped_bytes;
    for (int i = 0; i < 2 && effort.kind == TG_PRODUCT_IN_BF16; i++)
        if (call->operands[i].view.dtype == TG_F32) effort.cast_bytes += tg_operand_bytes(call, i);
    return effort;
}

static double rate_for(const tg_processor *processor, tg_arithmetic kind) {
    if (kind == TG_NO_PRODUCT) return processor->vector_rate;
    if (kind == TG_PRODUCT_IN_BF16) return processor->bf16_product_rate;
    if (kind == TG_PRODUCT_IN_F64) return processor->f64_product_rate;
    bool has_tf32 = kind == TG_PRODUCT_IN_TF32 && processor->tf32_product_rate > 0;
    return has_tf32 ? processor->tf32_product_rate : processor->product_rate;
}

static double round_up(double count, double multiple) {
    return ceil(count / multiple) * multiple;
}

/* A thin product is slow because each byte that it packs serves few operations, and because it
 * leaves lanes of the vectors empty. */
double tg_effort_time(const tg_processor *cpu, const tg_effort *effort) {
    enum { LANES = 16 };
    double moving = (effort->bytes - effort->cold_bytes + effort->cast_bytes) / cpu->cache_rate;
    double computing = effort->flops / rate_for(cpu, effort->kind);
    if (effort->kind == TG_NO_PRODUCT)
        return tg_time_at_speed(effort->speed, cpu->kernel_time + moving + computing);
    return tg_time_at_speed(effort->speed,
                            cpu->product_time + moving +
                                computing * round_up(effort->columns, LANES) / effort->columns);
}

/* A GPU runs a product in waves of one block of the result for each multiprocessor. The library
 * takes the best size of block, and with few blocks it also cuts the sums into parts. The constants
 * are fitted to XLA's table of measured products on an H100. */
static double gpu_product_time(const tg_processor *gpu, tg_product_shape shape,
                               tg_arithmetic kind) {
    static const struct {
        double rows, columns, efficiency;
    } blocks[] = {{128, 256, 1.05}, {256, 128, 1.05}, {128, 128, 1.0}, {128, 64, 0.84},
                  {64, 128, 0.84},  {64, 64, 0.61},   {32, 32, 0.25}};
    /* A block's start and end cost as much as this many terms of its sums. */
    const double ramp = kind == TG_PRODUCT_IN_F32 ? 16 : 96;
    double batches = (double)shape.batches, rows = (double)shape.rows,
           columns = (double)shape.columns, terms = (double)shape.terms;
    double elements = batches * rows * columns;
    double best = INFINITY;
    for (int b = 0; b < TG_COUNT_OF(blocks); b++) {
        double count = batches * ceil(rows / blocks[b].rows) * ceil(columns / blocks[b].columns);
        double per_term =
            2 * blocks[b].rows * blocks[b].columns / (blocks[b].efficiency * rate_for(gpu, kind));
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

static double computing_time(const tg_processor *gpu, const tg_launch_account *launch,
                             tg_arithmetic kind) {
    /* Instructions, where an account counts them, include the vector arithmetic. */
    if (kind == TG_NO_PRODUCT && launch->instructions > 0) return 0;
    if (launch->is_attention && gpu->attention_rate > 0) return launch->flops / gpu->attention_rate;
    /* Only a plain product of a stated shape can be divided into blocks. */
    if (kind == TG_NO_PRODUCT || launch->is_attention || launch->product.batches == 0)
        return launch->flops / rate_for(gpu, kind);
    double time = gpu_product_time(gpu, launch->product, kind);
    /* A card whose tensor cores are kept busy reaches its limit of power, and lowers its clock. */
    return gpu->sustained_rate > 0 ? fmax(time, launch->flops / gpu->sustained_rate) : time;
}

double tg_launch_time(const tg_processor *gpu, const tg_launch_account *launch, bool allows_tf32) {
    enum { VECTOR_FLOPS_PER_INSTRUCTION = 20 };
    double instruction_rate = gpu->instruction_rate > 0
                                  ? gpu->instruction_rate
                                  : gpu->vector_rate / VECTOR_FLOPS_PER_INSTRUCTION;
    double computing = computing_time(gpu, launch, arithmetic_of(launch->work, allows_tf32));
    return tg_time_at_speed(launch->speed,
                            gpu->kernel_time +
                                fmax(fmax(computing, launch->instructions / instruction_rate),
                                     launch->bytes / gpu->memory_rate));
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

static const tg_op_bias *listed_bias(const tg_processor *processor, const char *op) {
    for (int b = 0; b < processor->bias_count; b++)
        if (strcmp(processor->biases[b].op, op) == 0) return &processor->biases[b];
    return NULL;
}

double tg_bias_of(const tg_processor *processor, const char *op) {
    const tg_op_bias *listed = listed_bias(processor, op);
    if (listed) return listed->factor;
    uint64_t bits = processor->kind;
    while (*op) bits = mix(bits + (unsigned char)*op++);
    return pow(MOST_UNLISTED_BIAS, fraction_of(bits));
}

double tg_bias_of_call(const tg_processor *processor, const tg_plan_call *call) {
    if (!call->op->is_custom) return tg_bias_of(processor, call->op->name);
    char name[sizeof processor->biases->op] = TG_CUSTOM_PREFIX;
    size_t length = strlen(name);
    tg_describe_op(call->op, call->attrs, name + length, sizeof name - length);
    const tg_op_bias *listed = listed_bias(processor, name);
    return listed ? listed->factor : 1;
}

/* A normal distribution, by the Box-Muller method, cut off at three standard deviations. */
double tg_noise_of(double deviation, uint64_t seed, int64_t number) {
    uint64_t bits = mix(mix(seed) + (uint64_t)number);
    double normal = sqrt(-2 * log(fraction_of(bits))) * cos(2 * M_PI * fraction_of(mix(bits)));
    return 1 + deviation * fmin(fmax(normal, -3), 3);
}
