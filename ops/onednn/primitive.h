/* One of oneDNN's primitives, with the reorders and the workspace that it needs for a problem. */
#ifndef TG_OPS_ONEDNN_PRIMITIVE_H
#define TG_OPS_ONEDNN_PRIMITIVE_H

#include "ops/onednn/onednn.h"

#include <oneapi/dnnl/dnnl.h>

typedef struct {
    int dnnl_arg; /* DNNL_ARG_..., or 0 if the tensor is absent */
    bool is_written;
    dnnl_memory_t memory; /* as the caller has it */
    /* If the primitive wants another layout: a copy in the workspace, and the reorder between. */
    dnnl_memory_t staged;
    int64_t staged_offset;
    dnnl_primitive_t reorder;
} tg_dnn_operand;

typedef struct {
    tg_dnn_problem problem;
    dnnl_primitive_t primitive;
    tg_dnn_operand operands[TG_DNN_TENSORS];
    dnnl_memory_t scratchpad; /* at the start of the workspace */
    int64_t workspace_bytes;
} tg_dnn_primitive;

/* Fills in a zeroed primitive for its problem. After a failure it must still be destroyed. */
dnnl_status_t tg_dnn_create(tg_dnn_primitive *self, dnnl_engine_t engine);
void tg_dnn_destroy(tg_dnn_primitive *self);

#endif
