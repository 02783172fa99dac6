/* A machine as its file describes it. The planner is told only a part of this; see assumed.c. All
 * figures are in operations, bytes and seconds, and docs/simulation.md explains each. */
#ifndef TG_SIMULATION_HARDWARE_H
#define TG_SIMULATION_HARDWARE_H

#include "runtime/ir/machine.h"
#include "runtime/platform/gpu/data_sheets.h"

#include <tilegrad/base.h>

enum { TG_MOST_CORES = 256, TG_MOST_BIASES = 64, TG_NAME_SIZE = 128 };

#define TG_CUSTOM_PREFIX "custom:"

typedef struct {
    char op[64];   /* a program's own has TG_CUSTOM_PREFIX before its name */
    double factor; /* by which its kernels are slower than their size explains */
} tg_op_bias;

/* All the cores, or one GPU. */
typedef struct {
    tg_device_kind kind;
    char name[TG_NAME_SIZE];
    double count; /* of cores, or of a GPU's multiprocessors */
    double memory;
    double product_rate; /* this and the next three are of one core, or of the whole GPU */
    double bf16_product_rate;
    double f64_product_rate;
    double vector_rate;
    double memory_rate;
    double kernel_time;
    double task_time;
    tg_data_sheet peaks; /* of one core, or of the whole GPU; only MFU uses them */
    int bias_count;
    tg_op_bias biases[TG_MOST_BIASES];

    /* Cores only. */
    double core_memory_rate;
    double cache_rate;
    double cache_bytes;
    double cores_per_cache;
    double product_time;

    /* GPUs only. */
    double tf32_product_rate;
    double sustained_rate; /* this and the next two are 0 if the file leaves them out */
    double attention_rate;
    double instruction_rate;
    double launch_time;
    double pcie_rate;
    double nvlink_rate; /* 0 without one */
    int pcie_switch;
} tg_processor;

static inline int tg_cache_count(const tg_processor *cpu) {
    return ((int)cpu->count - 1) / (int)cpu->cores_per_cache + 1;
}

typedef struct {
    char name[TG_NAME_SIZE];
    uint64_t checksum; /* of the file's content, whatever its layout and order of keys */
    double noise;
    double record_time;
    double submit_time;
    tg_processor cpu;
    int gpu_count;
    tg_processor gpus[TG_MAX_GPUS];

    /* Of the links, if there are GPUs. */
    double gpus_per_switch;
    double switch_rate;
    double host_rate;
    double latency;
} tg_hardware;

/* `machine` is a shipped one's name, or a file's path. */
tg_status tg_read_hardware(const char *machine, tg_hardware *hardware);

/* The same, after the changes to the file that changes.h describes. */
tg_status tg_read_changed_hardware(const char *machine, const char *const *changes, int count,
                                   tg_hardware *hardware);

/* The file marks the cores' rates as measured, and those of the GPUs and links as estimates. */
tg_status tg_write_hardware(const tg_hardware *hardware, const char *path);

#endif
