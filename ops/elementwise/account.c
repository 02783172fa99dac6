/* The account of an element-wise call on a GPU: one launch, which moves each operand once. The
 * counts of instructions are those of the sm_90 machine code for bf16, to within about a fifth. */
#include "ops/elementwise/chain.h"

enum { WARP = 32 };

/* A formula's instructions for each element, without those that load, store or round it. */
static double formula_instructions(tg_code code) {
    switch (code) {
    case TG_CODE_LOAD:
    case TG_CODE_CONSTANT:
    case TG_CODE_CAST: return 0;
    case TG_CODE_EXP: return 8;
    case TG_CODE_DIV:
    case TG_CODE_RECIPROCAL:
    case TG_CODE_SQRT: return 10;
    case TG_CODE_SIGMOID: return 11;
    case TG_CODE_SILU: return 12;
    case TG_CODE_TANH:
    case TG_CODE_SILU_SLOPE: return 15;
    case TG_CODE_GELU_TANH: return 16;
    case TG_CODE_RSQRT:
    case TG_CODE_ERF: return 21;
    case TG_CODE_GELU_TANH_SLOPE: return 23;
    case TG_CODE_GELU:
    case TG_CODE_LOG: return 26;
    case TG_CODE_LOG1P:
    case TG_CODE_SIN:
    case TG_CODE_COS: return 30;
    case TG_CODE_GELU_SLOPE: return 37;
    case TG_CODE_POW: return 70;
    default: return 1;
    }
}

static bool is_half(tg_dtype dtype) {
    return dtype == TG_BF16 || dtype == TG_F16;
}

static double compiled_instructions(const tg_call *call, const tg_loop *loop) {
    tg_chain chain = tg_chain_of(call, loop);
    double per_pack = 10 + 16 * chain.outer_rank, per_element = 0;
    for (int v = 0; v < loop->view_count; v++) {
        per_pack += (chain.accesses[v] == TG_CHAIN_ANY ? 30 : 5) + 4 * chain.outer_rank;
        per_element += tg_dtype_size(chain.dtypes[v]) < 4;
    }
    for (int i = 0; i + 1 < chain.program.length; i++) {
        const tg_instruction *instruction = &chain.program.instructions[i];
        per_element += instruction->code >= TG_CODE_CAST && is_half(instruction->dtype);
    }
    return per_pack / chain.lanes + per_element;
}

/* The interpreter decodes each step, and passes its values through shared memory. */
static double interpreted_instructions(const tg_program *program) {
    double per_item = 60 + 90 * program->length;
    return tg_computes_in_f32(program) ? per_item / 4 : per_item;
}

void tg_elementwise_account(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind != TG_DEVICE_CUDA) return;
    const tg_program *program = call->attrs;
    tg_loop loop;
    tg_elementwise_loop(call, &loop);
    bool is_compiled = tg_is_worth_compiling(call);
    double per_element =
        is_compiled ? compiled_instructions(call, &loop) : interpreted_instructions(program);
    for (int i = 0; i < program->length; i++)
        per_element += formula_instructions(program->instructions[i].code);
    tg_account_add(account, (tg_launch_account){
                                .name = is_compiled ? "compiled chain" : "interpreted chain",
                                .work = TG_VECTOR_WORK,
                                .bytes = tg_call_bytes(call),
                                .instructions =
                                    per_element * (double)tg_view_count(&call->outputs[0]) / WARP});
}
