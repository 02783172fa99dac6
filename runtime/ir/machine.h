/* A description of the hardware. It is all that the planner knows of it. */
#ifndef TG_RUNTIME_IR_MACHINE_H
#define TG_RUNTIME_IR_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* These limit one rank, whose devices are its GPUs and its CPU. */
enum { TG_MAX_GPUS = 16, TG_MAX_OWN_DEVICES = TG_MAX_GPUS + 1 };

typedef enum { TG_DEVICE_CPU, TG_DEVICE_CUDA } tg_device_kind;
enum { TG_DEVICE_KINDS = TG_DEVICE_CUDA + 1 };

/* Which of a device's rates applies. */
typedef enum { TG_VECTOR_WORK, TG_PRODUCT, TG_BF16_PRODUCT, TG_F64_PRODUCT } tg_work;

/* What an op may say of its kernel for one kind of device. Zeros leave the model's time as it is.
 */
typedef struct {
    double efficiency; /* the share of the device's rates that it reaches */
    double seconds;    /* its time, whatever those rates are */
} tg_speed;

static inline double tg_time_at_speed(tg_speed speed, double modelled) {
    if (speed.seconds > 0) return speed.seconds;
    return speed.efficiency > 0 ? modelled / speed.efficiency : modelled;
}

/* A GPU's links as they are wired, each with its rate in one direction while nothing else uses it.
 * Its way to the host leads over its own PCIe link, a port that it may share with other cards, and
 * the host's bridge, which all of them share. */
typedef struct {
    double pcie_rate;
    int port; /* below TG_MAX_OWN_DEVICES, and equal for cards behind the same one */
    double port_rate;
    double bridge_rate;
    double nvlink_rate; /* 0 without one */
} tg_wiring;

/* A place where tasks run: one GPU, or all the CPU workers of one rank. Rates are per worker, in
 * operations, bytes and seconds. */
typedef struct {
    tg_device_kind kind;
    int rank;
    int index; /* among the rank's devices of this kind */
    int workers;
    int64_t memory;
    double product_rate; /* of a large f32 product */
    double bf16_product_rate;
    double f64_product_rate;
    double vector_rate;
    double memory_rate; /* while all the device's workers use it */
    double link_rate;   /* for data that another worker, or another GPU of the rank, wrote */
    double host_rate;   /* to or from a GPU's host, while all of the rank's GPUs do the same */
    double kernel_time;
    double task_time; /* from a task's end to the start of one that waited for it */
    /* The next six are of GPUs only, and each is 0 where it is not known or does not apply. */
    double tf32_rate;        /* which replaces `product_rate` if the program allows TF32 */
    double sustained_rate;   /* the most that products reach at the card's limit of power */
    double attention_rate;   /* of fused attention */
    double instruction_rate; /* in warp instructions */
    double launch_time;      /* for which a launch keeps the host's thread */
    tg_wiring wiring;
    /* By how much the kernels of some ops are known to be slower than the rates explain. Only a
     * described machine has any. */
    int op_factor_count;
    const struct tg_op_factor *op_factors;
    /* A bit for each of the ops' fast paths that this device must not take. */
    uint32_t refused_paths;
} tg_device;

typedef struct tg_op_factor {
    const char *op;
    double factor;
} tg_op_factor;

/* Whether a task costs the same on both, and gives the same bits: GPUs of different models get
 * different algorithms from NVIDIA's libraries. */
static inline bool tg_are_alike(const tg_device *a, const tg_device *b) {
    return a->kind == b->kind && a->product_rate == b->product_rate &&
           a->bf16_product_rate == b->bf16_product_rate && a->memory_rate == b->memory_rate;
}

/* GPUs come first. Devices of one kind are in the order of their ranks. */
typedef struct {
    int device_count;
    tg_device *devices;  /* not owned, so a copy of the machine shares them */
    int64_t host_memory; /* for what GPUs offload; that of the rank with the least */
    double submit_time;
    double network_rate; /* into or out of one rank */
    double network_time; /* for a message of any size */
} tg_machine;

static inline int tg_ranks_of_machine(const tg_machine *machine) {
    return machine->device_count > 0 ? machine->devices[machine->device_count - 1].rank + 1 : 1;
}

static inline bool tg_has_both_kinds(const tg_machine *machine) {
    return machine->devices[0].kind != machine->devices[machine->device_count - 1].kind;
}

static inline bool tg_has_unlike_gpus(const tg_machine *machine) {
    for (const tg_device *d = machine->devices; d < machine->devices + machine->device_count; d++)
        if (d->kind == TG_DEVICE_CUDA && !tg_are_alike(d, machine->devices)) return true;
    return false;
}

#endif
