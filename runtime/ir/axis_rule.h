/* An op's axis rule: all that the planner needs in order to cut the op into tiles.
 *
 * As in einsum, each dimension of each operand is given an axis, or is kept whole. Any axis may be
 * cut. One that a result lacks is reduced for that result: its parts are either accumulated one
 * after another, or computed apart and joined by `combine`. A bf16 result that is made in
 * several such parts is given to the kernels as f32, and rounded once at the end. */
#ifndef TG_RUNTIME_IR_AXIS_RULE_H
#define TG_RUNTIME_IR_AXIS_RULE_H

#include "runtime/ir/kernel.h"
#include "runtime/ir/machine.h"

#define TG_MAX_AXES 12
#define TG_WHOLE (-1)

/* The strides that a kernel can work with. The planner copies an input that has others. */
typedef enum {
    TG_STRIDES_ANY,
    TG_STRIDES_ROWS,   /* the last dimension has stride 1 */
    TG_STRIDES_MATRIX, /* one of the last two has, and the other steps past it, as BLAS wants */
    TG_STRIDES_DENSE   /* no gaps, with the dimensions nested as `order` says */
} tg_strides;

typedef enum {
    TG_COMBINE_IN_ORDER, /* no partial results: the kernel accumulates from first to last */
    TG_COMBINE_SUM,
    TG_COMBINE_MAX,
    TG_COMBINE_MIN,
    TG_COMBINE_COUNT
} tg_combine;

typedef struct {
    int8_t axes[TG_MAX_RANK];
    int8_t order[TG_MAX_RANK]; /* dimensions from outermost to innermost; row-major at first */
    tg_strides strides;

    /* Inputs only. */
    bool is_rounded; /* the kernel uses it as bf16, and takes it in that type too */
    bool is_addend;  /* the last input: it is only added to the first result, and may be left out */

    /* Results only. */
    bool follows_inputs; /* the kernel takes any order: use the first input's of this shape */
    uint8_t overwrites;  /* a bit for each input whose memory it may take, element for element */
    /* It starts as the one input that it overwrites, so it costs a copy unless it gets that memory.
     */
    bool is_update;
    /* It is so large that the node should wait for an input's other readers, to take its memory. */
    bool waits_for_memory;

    /* Inputs of a view only: position i of the result is at offset + step * i on this dimension. */
    int8_t shifted;
    int64_t offset;
    int64_t step;
} tg_operand_rule;

typedef struct {
    int axis_count;
    int64_t extents[TG_MAX_AXES];
    tg_operand_rule inputs[TG_MAX_INPUTS];
    tg_operand_rule outputs[TG_MAX_OUTPUTS];
    tg_combine combine;
    bool regroups;   /* a view that keeps the row-major sequence, splitting or merging dimensions */
    double flops;    /* of the whole node; its bytes follow from the operands */
    bool is_product; /* those operations run at the rate of a matrix product */

    /* Optional, for an op whose cost does not follow from the above and its operands. */
    tg_work stated_work; /* for a product: in which type */
    double passes;       /* its bytes, over those of its operands */
    tg_speed speeds[2];  /* by tg_device_kind, for the whole node */
} tg_rule;

/* A node without its data. */
typedef struct {
    const char *name; /* of the public function, for messages */
    const void *attrs;
    bool is_for_gpu; /* whether the plan is for a GPU; set only for `axes` */
    int input_count;
    int output_count;
    const tg_type *inputs[TG_MAX_INPUTS];
    tg_type outputs[TG_MAX_OUTPUTS];
} tg_signature;

/* Every dimension whole, every order row-major, and sums as the way to combine. */
void tg_rule_init(tg_rule *rule);

/* Names the axes from text such as "*mk,*nk,n->*mn". A letter is an axis, '_' is a dimension kept
 * whole, and '*' stands for any leading dimensions, matched from the right. A dimension of extent 1
 * that broadcasts is kept whole. Terms for inputs that the node lacks are skipped, and the last
 * term serves for any further ones. */
void tg_rule_name_axes(tg_rule *rule, const tg_signature *node, const char *text);

/* The dimension of the operand that has this axis, or TG_WHOLE. */
int tg_rule_dimension(const tg_operand_rule *operand, int rank, int axis);

#endif
