/* The simulator's model of a kernel's time. Like the planner, it knows an op only by its
 * descriptor: the axis rule says whether the work is a product, and the account lists the launches.
 * It is finer than the planner's cost model on purpose, so that plans meet surprises as they do on
 * real hardware: the effects of size, the caches, noise, and a factor for each op, called its
 * *bias*. */
#ifndef TG_SIMULATION_EFFORT_H
#define TG_SIMULATION_EFFORT_H

#include "runtime/ir/planned_account.h"
#include "simulation/hardware.h"

typedef enum {
    TG_NO_PRODUCT,
    TG_PRODUCT_IN_F32,
    TG_PRODUCT_IN_TF32,
    TG_PRODUCT_IN_BF16,
    TG_PRODUCT_IN_F64
} tg_arithmetic;

/* What one call asks of a core. */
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
    /* What a program's own op has stated. Its cold bytes are so many times those of one pass. */
    double passes;
    tg_speed speed;
} tg_effort;

/* Leaves `cold_bytes` 0; tg_cold_bytes finds those. */
tg_effort tg_effort_of(const tg_plan_call *call);

/* The bytes that one pass over an operand moves. Operands count the inputs and then the results,
 * and a result that is accumulated is read as well as written. */
double tg_operand_bytes(const tg_plan_call *call, int operand);

/* The operations of all the nodes whose axis rules call them products. */
double tg_product_flops(const tg_graph *graph);

/* The call's seconds on a core. They leave out the wait for its cold bytes, since that depends on
 * what the other cores are asking of the memory. */
double tg_effort_time(const tg_processor *cpu, const tg_effort *effort);

/* Seconds for which one launch keeps a GPU. */
double tg_launch_time(const tg_processor *gpu, const tg_launch_account *launch, bool allows_tf32);

/* A machine's file has the runtime's own times for a task with the usual number of buffers. This is
 * the factor on them for another number. */
double tg_buffers_factor(int buffers);

/* The factor on the time of this op's kernels, and on their cold bytes. For an op that the machine
 * file does not list, it is drawn from a hash of the name, and so is the same in every simulation.
 */
double tg_bias_of(const tg_processor *processor, const char *op);

/* The same for a call. A program's own op has said what it costs, so it has a bias only if the file
 * lists it. */
double tg_bias_of_call(const tg_processor *processor, const tg_plan_call *call);

/* A random factor around 1 on the time of the task or call with this number. It depends only on the
 * seed and the number, so that policies are compared on the same noise. */
double tg_noise_of(double deviation, uint64_t seed, int64_t number);

#endif
