/* The descriptor: everything that the rest of tilegrad knows about an op. */
#ifndef TG_RUNTIME_IR_OP_H
#define TG_RUNTIME_IR_OP_H

#include "runtime/ir/account.h"
#include "runtime/ir/axis_rule.h"

#define TG_MAX_ATTRS_SIZE 256
#define TG_MOST_IN_LAUNCH 64

#ifdef TG_WITH_CUDA
#define TG_CUDA_SHARED_LAUNCH(name) tg_##name##_cuda_shared_launch
#else
#define TG_CUDA_SHARED_LAUNCH(name) NULL
#endif

typedef struct tg_op tg_op;

/* What a gradient rule is given. It answers with ordinary ops. */
typedef struct {
    const void *attrs;
    const tg_arg *args;
    int input_count;
    tg_tensor *inputs[TG_MAX_INPUTS];
    bool wanted[TG_MAX_INPUTS];
    tg_tensor *outputs[TG_MAX_OUTPUTS];
    tg_tensor *upstream[TG_MAX_OUTPUTS]; /* NULL where the loss does not depend on the output */
} tg_gradient_context;

/* A gradient that is zero but for one stretch along one axis. */
typedef struct {
    tg_tensor *values;
    int axis;
    int64_t start;
} tg_patch;

/* A node as a fusion rule sees it. Values and args are opaque numbers. */
typedef struct {
    const tg_op *op;
    _Alignas(8) unsigned char attrs[TG_MAX_ATTRS_SIZE];
    int input_count;
    int inputs[TG_MAX_INPUTS];
    int arg_count;
    int args[TG_MAX_ARGS];
    /* Set in a fused node that still writes the value that passed from producer to consumer. */
    bool keeps_intermediate;

    /* A fusion rule reads the fields below, and does not set them. */
    const tg_type *input_types[TG_MAX_INPUTS];
    int output_count;
    int output; /* the producer's result that the consumer reads; for the consumer, 0 */
    int result; /* that result's value, and its type */
    const tg_type *type;
    /* The kind of device that the plan is for, and the fast paths that any such device must not
     * take. */
    tg_device_kind device_kind;
    uint32_t refused_paths;
    bool is_tensor_parallel; /* several workers may share one sample's part of a node */
} tg_fusable;

struct tg_op {
    const char *name;

    /* Attributes are fixed when the node is recorded. Plans are looked up by their bytes, so the
     * struct that holds them must have no padding. */
    size_t attrs_size;

    /* Checks the inputs and sets the results' types, or raises an error and returns false. NULL for
     * an op whose caller states them. */
    bool (*shape)(tg_signature *node);

    /* Fills in the axis rule, from which the planner works out every way to cut the node. */
    void (*axes)(const tg_signature *node, tg_rule *rule);

    /* Sets a gradient, in the input's shape and type, for each wanted input that has one. */
    void (*gradient)(const tg_gradient_context *context, tg_tensor **gradients);

    /* In place of `gradient`, for an op that reads only a stretch of its one input, as a slice
     * does. The patches of several such readers are joined into one gradient, which is cheaper than
     * adding gradients that each have the whole shape. */
    tg_patch (*patch_gradient)(const tg_gradient_context *context);

    /* Tries to make one node of two, where this op is either of them. If `shared` is set, the
     * value between them has other readers, and so is computed twice unless the fused node keeps
     * it. That node's results are the consumer's, then the producer's other ones, and last the
     * intermediate value if it is kept. */
    bool (*fuse)(const tg_fusable *producer, const tg_fusable *consumer, bool shared,
                 tg_fusable *fused);

    /* Like `fuse`, for a node of this op and a sibling: a later node that reads one of the same
     * inputs. The fused node's results are those of the first, and then those of its sibling. */
    bool (*fuse_sibling)(const tg_fusable *own, const tg_fusable *sibling, tg_fusable *fused);
    bool takes_siblings_last; /* try siblings only when `fuse` has nothing left to do */

    /* Adds to an empty account what the kernel for this kind of device does. The call has no args,
     * stream or worker, and its views' addresses tell only their alignment and which are the same.
     * An op that leaves this out, or adds no launch, makes one pass over its operands, with its
     * rule's operations. */
    void (*account)(const tg_call *call, tg_device_kind kind, tg_account *account);

    /* Optional, for an op whose input number `skipping_input` tells that some rows need no work:
     * counts those rows. The host calls this for each call on a GPU that reads that input as the
     * program gave it, and the kernel and the account then find the count in the call. A plan has
     * no counts, so a call that skips rows must need no more workspace than one that skips none. */
    int64_t (*count_skipped_rows)(const tg_view *input, const tg_arg *args);
    int skipping_input;

    /* Optional: a name for traces that says more than `name`. */
    void (*describe)(const void *attrs, char *text, size_t size);

    /* Set by an op whose kernels can report a fault: puts it into words. `operands` are the
     * inputs and then the results, without their data. */
    void (*explain_fault)(const tg_view *operands, const tg_fault *fault, char *text, size_t size);

    /* Optional: whether one of the node's args counts the calls so far, as a random op's does. A
     * prepared plan would repeat the same count, so it cannot run such a node twice. */
    bool (*counts_calls)(const void *attrs);

    bool is_view;         /* it only renames elements, by its axis rule, and has no kernel */
    bool holds_addresses; /* its attributes or args do, so ranks must not compare them */
    bool is_guarded;      /* its results stay valid after a fault; see platform/outcome.h */
    /* The program defines it. `describe` gives its name, and its account holds for cores too. */
    bool is_custom;

    tg_kernel cpu[TG_ISA_COUNT];
    tg_kernel cuda; /* without one, the op is placed on the CPU */

    /* Optional: how many calls like this one can share one launch on a GPU (a multi-tensor launch),
     * up to TG_MOST_IN_LAUNCH, or else 0. The call is as for `account`. A call that can share a
     * launch must also take just one launch when it is alone. */
    int (*sharing_limit)(const tg_call *call);

    /* Makes that shared launch. The calls have equal attributes and types, and none needs another's
     * result. Each gets the bits that it would get alone, and together they need the sum of their
     * workspaces. */
    bool (*cuda_shared_launch)(const tg_call *calls, int count);
};

/* A `counts_calls` for ops whose every node does. */
static inline bool tg_always(__attribute__((unused)) const void *attrs) {
    return true;
}

/* The op's own description of a node with these attributes, or else its name. */
void tg_describe_op(const tg_op *op, const void *attrs, char *text, size_t size);

/* For an op whose kernel calls another op's: adds that call's launches to the account. */
void tg_account_for_part(const tg_op *op, const tg_call *call, tg_device_kind kind,
                         tg_account *account);

/* The few ops that the planner and the tape may insert, known to them only by what they do. */
typedef struct {
    const tg_op *copy;
    /* Gives the op that joins up to TG_MAX_INPUTS partial results, and writes its attributes. */
    const tg_op *(*combine)(tg_combine how, tg_dtype dtype, int count, void *attrs);
    struct {
        const tg_op *op;
        const void *attrs;
    } to_bf16;
    tg_tensor *(*add)(tg_tensor *a, tg_tensor *b);
    /* One tensor from patches along one axis, which are in order and do not overlap. */
    tg_tensor *(*join)(tg_shape shape, const tg_patch *patches, size_t count);
    tg_tensor *(*full)(tg_shape shape, double value, tg_dtype dtype);
} tg_insertable_ops;

#endif
