/* Each CPU worker's use of oneDNN: its engine and stream, its cache of primitives, and the calls
 * that run them. */
#include "ops/onednn/primitive.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdlib.h>
#include <string.h>

/* Under any other threading runtime, such as TBB, each worker's calls would start threads of their
 * own. */
#if DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_OMP && DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_SEQ
#error "tilegrad needs a oneDNN that was built with DNNL_CPU_RUNTIME=OMP, its default, or SEQ"
#endif

enum { SETS = 128, WAYS = 4 };

typedef struct {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    unsigned evictions;
    tg_dnn_primitive cache[SETS][WAYS];
} session;

static bool succeeded(const tg_call *call, dnnl_status_t status) {
    return status == dnnl_success ||
           tg_call_fail(call, status == dnnl_out_of_memory ? TG_ERROR_MEMORY : TG_ERROR_DEVICE,
                        "oneDNN failed: %s", dnnl_status2str(status));
}

static void end_session(void *resource) {
    session *self = resource;
    for (int s = 0; s < SETS; s++)
        for (int way = 0; way < WAYS && self->cache[s][way].primitive; way++)
            tg_dnn_destroy(&self->cache[s][way]);
    dnnl_stream_destroy(self->stream);
    dnnl_engine_destroy(self->engine);
    free(self);
}

static void *begin_session(const tg_call *call) {
    /* The task graph is the only parallelism. This setting is the calling thread's own. */
    omp_set_num_threads(1);
#ifdef __x86_64__
    /* oneDNN takes this limit only once, so it refuses every worker but the first, which does no
     * harm. */
    if (call->isa != TG_ISA_AVX512)
        dnnl_set_max_cpu_isa(call->isa == TG_ISA_AVX2 ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
#endif
    session *self = calloc(1, sizeof *self);
    if (!self) {
        succeeded(call, dnnl_out_of_memory);
        return NULL;
    }
    if (succeeded(call, dnnl_engine_create(&self->engine, dnnl_cpu, 0)) &&
        succeeded(call, dnnl_stream_create(&self->stream, self->engine, dnnl_stream_default_flags)))
        return self;
    end_session(self);
    return NULL;
}

static const tg_resource session_resource = {begin_session, end_session};

static const tg_dnn_primitive *find_primitive(const tg_call *call, session *self,
                                              const tg_dnn_problem *problem) {
    uint64_t hash = (uint64_t)(problem->kind * 4 + problem->accumulates * 2 + problem->has_relu);
    for (int t = 0; t < TG_DNN_TENSORS; t++)
        for (int d = 0; d < problem->tensors[t].rank; d++)
            hash = (hash +
                    (uint64_t)(problem->tensors[t].dims[d] ^ problem->tensors[t].strides[d] << 1)) *
                   0x9E3779B97F4A7C15U;
    tg_dnn_primitive *set = self->cache[(hash >> 32) % SETS];
    int way = 0;
    for (; way < WAYS && set[way].primitive; way++)
        if (memcmp(&set[way].problem, problem, sizeof *problem) == 0) return &set[way];

    tg_dnn_primitive made = {.problem = *problem};
    if (!succeeded(call, tg_dnn_create(&made, self->engine))) {
        tg_dnn_destroy(&made);
        return NULL;
    }
    if (way == WAYS) {
        way = (int)(self->evictions++ % WAYS);
        tg_dnn_destroy(&set[way]);
    }
    set[way] = made;
    return &set[way];
}

static dnnl_status_t reorder(const tg_dnn_operand *operand, dnnl_stream_t stream) {
    dnnl_exec_arg_t args[] = {{operand->is_written ? DNNL_ARG_TO : DNNL_ARG_FROM, operand->memory},
                              {operand->is_written ? DNNL_ARG_FROM : DNNL_ARG_TO, operand->staged}};
    return dnnl_primitive_execute(operand->reorder, stream, 2, args);
}

bool tg_dnn_run(const tg_call *call, const tg_dnn_problem *problem,
                void *const data[TG_DNN_TENSORS]) {
    session *self = tg_call_resource(call, &session_resource);
    const tg_dnn_primitive *primitive = self ? find_primitive(call, self, problem) : NULL;
    char *workspace =
        primitive ? tg_call_workspace_for(call, TG_FOR_LIBRARY, primitive->workspace_bytes) : NULL;
    if (!workspace) return false;

    dnnl_exec_arg_t args[TG_DNN_TENSORS + 1] = {{DNNL_ARG_SCRATCHPAD, primitive->scratchpad}};
    int count = 1;
    bool ok = succeeded(call, dnnl_memory_set_data_handle(primitive->scratchpad, workspace));
    for (int t = 0; t < TG_DNN_TENSORS && ok; t++) {
        const tg_dnn_operand *operand = &primitive->operands[t];
        if (!operand->dnnl_arg) continue;
        args[count++] = (dnnl_exec_arg_t){operand->dnnl_arg,
                                          operand->staged ? operand->staged : operand->memory};
        ok = succeeded(call, dnnl_memory_set_data_handle(operand->memory, data[t]));
        if (!operand->staged) continue;
        ok = ok && succeeded(call, dnnl_memory_set_data_handle(operand->staged,
                                                               workspace + operand->staged_offset));
        ok = ok && (operand->is_written || succeeded(call, reorder(operand, self->stream)));
    }
    ok = ok &&
         succeeded(call, dnnl_primitive_execute(primitive->primitive, self->stream, count, args));
    for (int t = 0; t < TG_DNN_TENSORS && ok; t++)
        if (primitive->operands[t].staged && primitive->operands[t].is_written)
            ok = succeeded(call, reorder(&primitive->operands[t], self->stream));
    return ok && succeeded(call, dnnl_stream_wait(self->stream));
}

tg_dtype tg_dnn_factor_dtype(const tg_call *call, tg_dtype dtype) {
    if (dtype != TG_BF16) return dtype;
    /* Asking oneDNN for its instruction set fixes that for good, so the session must have limited
     * it first. */
    const unsigned needed = dnnl_cpu_isa_avx512_core_bf16;
    return call->isa == TG_ISA_AVX512 && tg_call_resource(call, &session_resource) &&
                   (dnnl_get_effective_cpu_isa() & needed) == needed
               ? TG_BF16
               : TG_F32;
}

static int64_t pitch_of(const tg_matrices *m) {
    return tg_is_row_major(m) ? m->shape.row_stride : m->shape.column_stride;
}

bool tg_dnn_multiply_f32(const tg_call *call, const tg_gemm *g) {
    return tg_call_resource(call, &session_resource) &&
           succeeded(call, dnnl_sgemm(tg_is_row_major(&g->a) ? 'N' : 'T',
                                      tg_is_row_major(&g->b) ? 'N' : 'T', g->c.shape.rows,
                                      g->c.shape.columns, g->a.shape.columns, 1, g->a.data,
                                      pitch_of(&g->a), g->b.data, pitch_of(&g->b),
                                      g->accumulates ? 1 : 0, g->c.data, pitch_of(&g->c)));
}

bool tg_dnn_multiply_bf16(const tg_call *call, const tg_gemm *gemm) {
    tg_dnn_problem problem = {
        .kind = TG_DNN_MATMUL, .accumulates = gemm->accumulates, .has_relu = gemm->applies_relu};
    int64_t columns = gemm->c.shape.columns;
    tg_matrices bias = tg_row_major((void *)gemm->bias, TG_F32, 1, columns, columns);
    const tg_matrices *operands[] = {&gemm->a, &gemm->b, gemm->bias ? &bias : NULL, &gemm->c};
    void *data[TG_DNN_TENSORS] = {0};
    for (int t = 0; t < TG_DNN_TENSORS; t++) {
        if (!operands[t]) continue;
        const tg_matrix *m = &operands[t]->shape;
        problem.tensors[t] =
            (tg_dnn_tensor){2, {m->rows, m->columns}, {m->row_stride, m->column_stride}};
        problem.is_bf16[t] = operands[t]->dtype == TG_BF16;
        data[t] = operands[t]->data;
    }
    return tg_dnn_run(call, &problem, data);
}
