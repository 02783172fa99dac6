/* What a kernel has to do, and how long that really takes. The planner's cost model sees none of
 * this: not the effects of size, the caches or an op's bias. */
#ifndef TG_SIMULATION_EFFORT_H
#define TG_SIMULATION_EFFORT_H

#include "runtime/ir/planned_account.h"
#include "simulation/hardware.h"

typedef enum {
    TG_NO_PRODUCT,
    TG_PRODUCT_IN_F32,
    TG_PRODUCT_IN_TF32,
    TG_PRODUCT_IN_BF16
} tg_arithmetic;

/* Of one call on a core. */
typedef struct {
    const char *op;
    tg_arithmetic kind;
    double flops;
    double bytes;      /* that it reads and writes */
    double cold_bytes; /* those that a core does not find in its cache */
    double cast_bytes; /* moved beforehand, to round f32 operands of a bf16 product */
    /* Of its operands, those that its account leaves out, as a look-up does most of its table. */
    double skipped_bytes;
    double columns; /* of a product's result */
} tg_effort;

/* With no bytes cold. */
tg_effort tg_effort_of(const tg_plan_call *call);

/* What one pass over one of the call's inputs, or then results, reads and writes. */
double tg_operand_bytes(const tg_plan_call *call, int operand);

/* The operations of the graph's matrix products, convolutions and attention. */
double tg_product_flops(const tg_graph *graph);

/* Seconds, but for a core's wait for its cold bytes, which depends on what the other cores do. */
double tg_effort_time(const tg_processor *cpu, const tg_effort *effort);

/* Seconds for which one launch keeps a GPU. */
double tg_launch_time(const tg_processor *gpu, const tg_launch_account *launch, bool allows_tf32);

/* A machine's file has the runtime's own times for a task with the usual number of buffers. This is
 * the factor on them for another number. */
double tg_buffers_factor(int buffers);

/* The factor on a kernel's time, and on the cold bytes. */
double tg_bias_of(const tg_processor *processor, const char *op);

/* The factor on the time of a task or a call: the same for this seed and number under any policy.
 */
double tg_noise_of(double deviation, uint64_t seed, int64_t number);

#endif
