/* Finds the tg_chain that a call needs, and writes that kernel's source for NVRTC. The templates
 * that the source uses are in compiled.cuh. */
#include "ops/elementwise/chain.h"

#include "ops/elementwise/elementwise.h"
#include "ops/fast_paths.h"

#include <stdarg.h>
#include <stdio.h>

/* A compilation takes about a tenth of a second, and below this size the interpreter ends within a
 * few microseconds of the launch. */
enum { FEWEST_COMPILED_ELEMENTS = 1 << 16 };

enum { WIDEST_ACCESS = 16, MOST_LANES = 8 };

bool tg_is_worth_compiling(const tg_call *call) {
    return tg_may_take(call, TG_COMPILED_CHAINS) &&
           tg_view_count(&call->outputs[0]) >= FEWEST_COMPILED_ELEMENTS;
}

bool tg_computes_in_f32(const tg_program *program) {
    for (int i = 0; i < program->length; i++)
        if (tg_block_dtype(program->instructions[i].dtype) != TG_F32) return false;
    return true;
}

static bool repeats_elements(const tg_loop *loop, int view) {
    for (int d = 0; d < loop->rank; d++)
        if (loop->strides[view][d] == 0) return true;
    return false;
}

/* Chooses the lanes of a pack so that a pack of the widest type is one 16-byte access, and a warp's
 * accesses are contiguous. A view that is broadcast, such as a bias, comes from the cache and so
 * does not count. */
static int lanes_for(const tg_call *call, const tg_loop *loop) {
    int64_t lanes = MOST_LANES;
    for (int v = 0; v < loop->view_count; v++) {
        int64_t size = (int64_t)tg_dtype_size(tg_view_in_loop(call, v)->dtype);
        if (!repeats_elements(loop, v)) lanes = tg_min64(lanes, WIDEST_ACCESS / size);
    }
    return (int)lanes;
}

static tg_chain_access access_of(const tg_view *view, const tg_loop *loop, int v, int lanes) {
    if (tg_loop_step(loop, v) == 0) return TG_CHAIN_BROADCAST;
    bool is_packed = tg_loop_step(loop, v) == 1 && tg_loop_length(loop) % lanes == 0;
    int64_t size = (int64_t)tg_dtype_size(view->dtype);
    int64_t alignment = tg_min64(lanes * size, WIDEST_ACCESS);
    for (int d = 0; d < loop->rank - 1; d++)
        is_packed = is_packed && loop->strides[v][d] * size % alignment == 0;
    return is_packed && (uintptr_t)view->data % (uintptr_t)alignment == 0 ? TG_CHAIN_PACKED
                                                                          : TG_CHAIN_ANY;
}

tg_chain tg_chain_of(const tg_call *call, const tg_loop *loop) {
    const tg_program *program = call->attrs;
    tg_chain chain = {.program = {.length = program->length},
                      .input_count = (uint8_t)call->input_count,
                      .output_count = (uint8_t)call->output_count,
                      .lanes = (uint8_t)lanes_for(call, loop),
                      .outer_rank = (uint8_t)(loop->rank - 1)};
    for (int i = 0; i < program->length; i++)
        chain.program.instructions[i] = program->instructions[i];
    for (int o = 1; o < call->output_count; o++)
        chain.program.further_results[o - 1] = program->further_results[o - 1];
    for (int v = 0; v < loop->view_count; v++) {
        const tg_view *view = tg_view_in_loop(call, v);
        chain.dtypes[v] = (uint8_t)view->dtype;
        chain.accesses[v] = (uint8_t)access_of(view, loop, v, chain.lanes);
    }
    return chain;
}

typedef struct {
    char *text;
    size_t size;
    size_t length;
} writer;

__attribute__((format(printf, 2, 3))) static void put(writer *to, const char *format, ...) {
    bool has_room = to->length < to->size;
    va_list arguments;
    va_start(arguments, format);
    to->length += (size_t)vsnprintf(has_room ? to->text + to->length : NULL,
                                    has_room ? to->size - to->length : 0, format, arguments);
    va_end(arguments);
}

#define NAMED(constant) [constant] = #constant
static const char *const dtype_names[] = {NAMED(TG_F32), NAMED(TG_F64), NAMED(TG_BF16),
                                          NAMED(TG_F16), NAMED(TG_I32), NAMED(TG_I64),
                                          NAMED(TG_U8),  NAMED(TG_BOOL)};

static void put_view(writer *to, const tg_chain *chain, int view) {
    static const char *const accesses[] = {[TG_CHAIN_PACKED] = "tg_packed",
                                           [TG_CHAIN_BROADCAST] = "tg_broadcast",
                                           [TG_CHAIN_ANY] = "tg_any_access"};
    put(to, "<%s, %s>(%d", dtype_names[chain->dtypes[view]], accesses[chain->accesses[view]], view);
}

static void put_instruction(writer *to, const tg_instruction *instruction, int i) {
    const char *dtype = dtype_names[instruction->dtype];
    const uint8_t *operands = instruction->operands;
    int arity = tg_code_arity(instruction->code);
    put(to, "    auto v%d = ", i);
    if (instruction->code == TG_CODE_LOAD)
        put(to, "tg_cast_to<%s>(tg_unpack(input%d));\n", dtype, operands[0]);
    else if (instruction->code == TG_CODE_CONSTANT)
        put(to, "tg_cast_to<%s>(thread.constant(%d));\n", dtype, operands[0]);
    else if (instruction->code == TG_CODE_CAST)
        put(to, "tg_cast_to<%s>(v%d);\n", dtype, operands[0]);
    else
        put(to, "tg_compute<tg_formula_%s>(v%d, v%d, v%d);\n", tg_code_name(instruction->code),
            operands[0], operands[arity > 1 ? 1 : 0], operands[arity > 2 ? 2 : 0]);
}

/* All loads come first and all stores last, since a result may have an input's memory. */
size_t tg_write_chain(const void *key, char *text, size_t size) {
    const tg_chain *chain = key;
    writer to = {text, size, 0};
    put(&to, "#include \"ops/elementwise/compiled.cuh\"\n");
    put(&to, "using arguments = tg_chain_arguments<%d, %d>;\n", TG_LOOP_VIEWS, TG_MAX_ARGS);
    put(&to, "extern \"C\" __global__ void chain(TG_PARAMETER arguments given) {\n");
    put(&to, "    tg_chain_thread<arguments, %d, %d, %d> thread(given);\n", TG_CHAIN_PACKS,
        chain->lanes, chain->outer_rank);
    for (int i = 0; i < chain->input_count; i++) {
        put(&to, "    auto input%d = thread.load", i);
        put_view(&to, chain, 1 + i);
        put(&to, ");\n");
    }
    for (int i = 0; i < chain->program.length; i++)
        put_instruction(&to, &chain->program.instructions[i], i);
    for (int o = 0; o < chain->output_count; o++) {
        put(&to, "    thread.store");
        put_view(&to, chain, tg_result_view(chain->input_count, o));
        put(&to, ", v%d);\n", tg_result_instruction(&chain->program, o));
    }
    put(&to, "}\n");
    return to.length;
}
