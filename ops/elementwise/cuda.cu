/* The interpreter of element-wise programs on a GPU, for small calls and wherever chains cannot be
 * compiled (chain.h). Each thread interprets the program for a few elements, so only inputs and
 * results go to the card's memory. Registers cannot be indexed at run time, so the program's values
 * live in shared memory, in as few slots as their lifetimes allow.
 *
 * Programs that compute only in f32, as training's do, have a kernel of their own, with four
 * elements to a slot. In the other, a slot holds one f32, f64 or i64. */
#include "ops/elementwise/chain.h"
#include "ops/elementwise/values.cuh"

extern __shared__ __align__(16) unsigned char tg_dynamic_shared[];

namespace {

/* The shared memory that a block may have without opting in to more. */
constexpr size_t SHARED_BYTES = 48 << 10;

/* An instruction whose operands are slots; a load's first is still an input. */
struct step {
    uint8_t code;
    uint8_t dtype;
    uint8_t source_dtype; /* of a cast */
    uint8_t slot;
    uint8_t operands[3];
};

struct interpreter {
    tg_walk<TG_LOOP_VIEWS> walk;
    tg_elements views[TG_LOOP_VIEWS];
    double constants[TG_MAX_ARGS];
    int input_count;
    int output_count;
    uint8_t further_results[TG_MAX_OUTPUTS - 1];
    int length;
    step steps[TG_MAX_INSTRUCTIONS];
};

template <int N> constexpr size_t SLOT_BYTES = N == 1 ? sizeof(double) : N * sizeof(float);

/* No thread sees another's slots, and neighbours' lie side by side, in different banks. */
template <typename T, int N> TG_DEVICE tg_pack<T, N> &slot(int number) {
    return *reinterpret_cast<tg_pack<T, N> *>(
        tg_dynamic_shared + (number * blockDim.x + threadIdx.x) * (unsigned)SLOT_BYTES<N>);
}

template <typename T, int N> TG_DEVICE tg_pack<T, N> cast(const step &s) {
    tg_dtype source = N == 1 ? tg_block_dtype((tg_dtype)s.source_dtype) : TG_F32;
    if (source == TG_F64) return tg_from_doubles<T>(slot<double, N>(s.operands[0]), s.dtype);
    if (source == TG_I64) return tg_convert<T>(slot<int64_t, N>(s.operands[0]));
    return tg_convert<T>(slot<float, N>(s.operands[0]));
}

template <typename T, int N>
TG_DEVICE tg_pack<T, N> load(const interpreter &m, const step &s, tg_item_place place) {
    tg_elements input = m.views[1 + s.operands[0]];
    tg_span span = tg_span_in(m.walk, 1 + s.operands[0], place);
    if (input.dtype != TG_F64) return tg_load_as<T, N>(input, span);
    return tg_from_doubles<T>(tg_load<N>((const double *)input.data, span), s.dtype);
}

template <typename T, int N> TG_DEVICE tg_pack<T, N> constant(const interpreter &m, const step &s) {
    T value = tg_from_doubles<T, 1>({m.constants[s.operands[0]]}, s.dtype).at[0];
    tg_pack<T, N> result;
    TG_FOR_EACH_LANE(l, N) result.at[l] = value;
    return result;
}

#define CASE(code, arity, formula)                                                                 \
    case TG_CODE_##code: {                                                                         \
        tg_pack<real, N> bs = arity > 1 ? slot<real, N>(s.operands[1]) : as;                       \
        tg_pack<real, N> cs = arity > 2 ? slot<real, N>(s.operands[2]) : as;                       \
        TG_FOR_EACH_LANE(l, N) {                                                                   \
            [[maybe_unused]] real a = as.at[l], b = bs.at[l], c = cs.at[l];                        \
            as.at[l] = (formula);                                                                  \
        }                                                                                          \
        break;                                                                                     \
    }
#define INTEGER_CASE(code, name, arity, for_reals, formula) CASE(code, arity, formula)
#define ANY_TYPE_CASE(code, name, arity, formula, for_integers) CASE(code, arity, formula)
#define REAL_CASE(code, name, arity, formula) CASE(code, arity, formula)

template <typename real, int N> TG_DEVICE tg_pack<real, N> compute(const step &s) {
    tg_pack<real, N> as = slot<real, N>(s.operands[0]);
    if constexpr (std::is_integral_v<real>) {
        switch (s.code) { TG_FORMULAS_FOR_ANY_TYPE(INTEGER_CASE) }
    } else {
        switch (s.code) { TG_FORMULAS_FOR_ANY_TYPE(ANY_TYPE_CASE) TG_FORMULAS_FOR_REALS(REAL_CASE) }
    }
    return as;
}

template <typename T, int N>
TG_DEVICE void execute(const interpreter &m, int i, tg_item_place place) {
    const step &s = m.steps[i];
    tg_pack<T, N> value = s.code == TG_CODE_LOAD       ? load<T, N>(m, s, place)
                          : s.code == TG_CODE_CONSTANT ? constant<T, N>(m, s)
                          : s.code == TG_CODE_CAST     ? cast<T, N>(s)
                                                       : compute<T, N>(s);
    value = tg_rounded(value, (tg_dtype)s.dtype);
    if (i == m.length - 1) tg_store_as(m.views[0], tg_span_in(m.walk, 0, place), value);
    if (i < m.length - 1 || m.output_count > 1) slot<T, N>(s.slot) = value;
}

/* These are stored after the whole program has run, since a result may have an input's memory. */
template <int N> TG_DEVICE void store_further_results(const interpreter &m, tg_item_place place) {
    for (int o = 1; o < m.output_count; o++) {
        const step &s = m.steps[m.further_results[o - 1]];
        int view = tg_result_view(m.input_count, o);
        tg_span span = tg_span_in(m.walk, view, place);
        tg_dtype dtype = N == 1 ? tg_block_dtype((tg_dtype)s.dtype) : TG_F32;
        if (dtype == TG_F64)
            tg_store_as(m.views[view], span, slot<double, 1>(s.slot));
        else if (dtype == TG_I64)
            tg_store_as(m.views[view], span, slot<int64_t, 1>(s.slot));
        else
            tg_store_as(m.views[view], span, slot<float, N>(s.slot));
    }
}

template <int N> __global__ void interpret(TG_PARAMETER interpreter m) {
    TG_FOR_EACH_ITEM(item, m.walk.items) {
        tg_item_place place = tg_locate(m.walk, item);
        for (int i = 0; i < m.length; i++) {
            tg_dtype dtype = N == 1 ? tg_block_dtype((tg_dtype)m.steps[i].dtype) : TG_F32;
            if (dtype == TG_F64)
                execute<double, 1>(m, i, place);
            else if (dtype == TG_I64)
                execute<int64_t, 1>(m, i, place);
            else
                execute<float, N>(m, i, place);
        }
        store_further_results<N>(m, place);
    }
}

/* Returns how many slots the steps use. A step may write the slot of an operand that it is the last
 * to read. */
int assign_slots(const tg_program &program, int output_count, step *steps) {
    int last_reader[TG_MAX_INSTRUCTIONS] = {};
    for (int i = 0; i < program.length; i++)
        for (int k = 0; k < tg_code_arity(program.instructions[i].code); k++)
            last_reader[program.instructions[i].operands[k]] = i;
    for (int o = 1; o < output_count; o++)
        last_reader[tg_result_instruction(&program, o)] = program.length;
    int busy_until[TG_MAX_INSTRUCTIONS] = {};
    int slots = 0;
    for (int i = 0; i < program.length; i++) {
        const tg_instruction &instruction = program.instructions[i];
        step &s = steps[i];
        s = {instruction.code, instruction.dtype, 0, 0, {instruction.operands[0]}};
        for (int k = 0; k < tg_code_arity(s.code); k++)
            s.operands[k] = steps[instruction.operands[k]].slot;
        if (s.code == TG_CODE_CAST) s.source_dtype = steps[instruction.operands[0]].dtype;
        while (busy_until[s.slot] > i) s.slot++;
        busy_until[s.slot] = last_reader[i];
        if (s.slot == slots) slots++;
    }
    return slots;
}

template <int N> bool run(const tg_call *call, const tg_program &program, const tg_loop &loop) {
    interpreter m = {};
    m.walk = tg_walk_of<TG_LOOP_VIEWS>(loop, N);
    for (int v = 0; v < loop.view_count; v++)
        m.views[v] = tg_elements_of(*tg_view_in_loop(call, v));
    m.input_count = call->input_count;
    m.output_count = call->output_count;
    memcpy(m.further_results, program.further_results, sizeof m.further_results);
    m.length = program.length;
    size_t thread_bytes = (size_t)assign_slots(program, m.output_count, m.steps) * SLOT_BYTES<N>;
    for (int i = 0; i < m.length; i++) {
        int arg = m.steps[i].operands[0];
        if (m.steps[i].code == TG_CODE_CONSTANT) m.constants[arg] = call->args[arg].number;
    }
    int threads = TG_THREADS;
    while (threads * thread_bytes > SHARED_BYTES) threads /= 2;
    tg_grid grid = tg_grid_for(m.walk.items, threads);
    grid.shared_bytes = grid.threads.x * thread_bytes;
    return tg_launch(call, interpret<N>, grid, m);
}

} // namespace

bool tg_interpret_cuda(const tg_call *call) {
    const tg_program &program = *(const tg_program *)call->attrs;
    tg_loop loop;
    tg_elementwise_loop(call, &loop);
    return tg_computes_in_f32(&program) ? run<TG_LANES>(call, program, loop)
                                        : run<1>(call, program, loop);
}

bool tg_elementwise_cuda(const tg_call *call) {
    return tg_is_worth_compiling(call) ? tg_compiled_chain_cuda(call) : tg_interpret_cuda(call);
}
