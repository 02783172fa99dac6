/* Launches the compiled chain for an element-wise call. */
#include "ops/cuda/compiler.h"
#include "ops/elementwise/chain.h"
#include "ops/elementwise/compiled.cuh"
#include "ops/fast_paths.h"

bool tg_compiled_chain_cuda(const tg_call *call) {
    tg_loop loop;
    tg_elementwise_loop(call, &loop);
    tg_chain chain = tg_chain_of(call, &loop);
    tg_chain_arguments<TG_LOOP_VIEWS, TG_MAX_ARGS> arguments = {};
    arguments.walk = tg_walk_of<TG_LOOP_VIEWS>(loop, chain.lanes);
    for (int v = 0; v < loop.view_count; v++) arguments.data[v] = tg_view_in_loop(call, v)->data;
    for (int i = 0; i < chain.program.length; i++) {
        int arg = chain.program.instructions[i].operands[0];
        if (chain.program.instructions[i].code == TG_CODE_CONSTANT)
            arguments.constants[arg] = call->args[arg].number;
    }
    /* A grid may have 2^31 blocks, which cover more elements than any card can hold. */
    int64_t blocks = tg_ceil_div(arguments.walk.items, TG_CHAIN_PACKS * TG_THREADS);
    if (!tg_launch_compiled(call, {"chain", tg_write_chain, &chain, sizeof chain}, (unsigned)blocks,
                            TG_THREADS, &arguments))
        return false;
    tg_note_taken(TG_COMPILED_CHAINS);
    return true;
}
