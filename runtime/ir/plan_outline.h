/* What a plan does in the field's terms: its strategy, and what its memory is for. A replay needs
 * none of this. It is for the people who size a job, and for the check that a job fits. */
#ifndef TG_RUNTIME_IR_PLAN_OUTLINE_H
#define TG_RUNTIME_IR_PLAN_OUTLINE_H

#include <stdbool.h>
#include <stdint.h>

/* Memory that buffers of several kinds take turns in counts as the last of those kinds here. */
typedef enum {
    TG_MEMORY_ACTIVATIONS, /* also the batch, the activations' gradients and other temporaries */
    TG_MEMORY_GRADIENTS,   /* of the weights, with their partial results */
    TG_MEMORY_OPTIMIZER_STATE,
    TG_MEMORY_WEIGHTS, /* with their copies, such as those rounded to bf16 */
    /* The rest are no buffers. */
    TG_MEMORY_WORKSPACE,
    TG_MEMORY_SPARE,  /* the rounding of sizes, and room for transfers and for the allocator */
    TG_MEMORY_SAVING, /* what a save takes on the host beyond the step's own memory */
    TG_MEMORY_KINDS
} tg_memory_kind;

typedef struct {
    int64_t bytes[TG_MEMORY_KINDS];
} tg_memory_use;

static inline int64_t tg_total_bytes(const tg_memory_use *use) {
    int64_t total = 0;
    for (int kind = 0; kind < TG_MEMORY_KINDS; kind++) total += use->bytes[kind];
    return total;
}

typedef enum {
    TG_CHECKPOINTS_NOTHING,
    TG_CHECKPOINTS_SELECTIVELY,
    TG_CHECKPOINTS_FULLY
} tg_checkpointing;

typedef struct {
    /* Into how many shares the batch is cut, and among how many workers each share's work, in most
     * of the forward pass. That can be less than the mesh has room for. */
    int data_parallel;
    int tensor_parallel;
    /* Which kinds the data-parallel groups divide among them, as in ZeRO, and which the GPUs leave
     * on the host. */
    bool is_sharded[TG_MEMORY_KINDS];
    bool is_offloaded[TG_MEMORY_KINDS];
    tg_checkpointing checkpointing;
    /* Beside GPUs: the share of the trained weights' bytes that the cores keep and update. */
    double updated_on_host;
    /* Beside GPUs, the share of the operations of both passes that the cores do as one worker. */
    double passes_on_cores;

    tg_memory_use *devices; /* each adds up to the device's peak */
    /* By rank: all that its host holds, if the step is repeated and its weights and optimizer state
     * are saved. The memory of the rank's cores is a part of that. */
    tg_memory_use *hosts;
} tg_plan_outline;

#endif
