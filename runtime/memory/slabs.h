/* A *slab* is one large piece of a GPU's memory, in which *blocks* lie one after another with gaps
 * between them. This module only keeps their addresses, and never touches the memory.
 * gpu_memory.h takes the slabs from CUDA and copies what has to move. */
#ifndef TG_RUNTIME_MEMORY_SLABS_H
#define TG_RUNTIME_MEMORY_SLABS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct tg_gpu_block {
    char *address;
    int64_t bytes;
    int64_t gap; /* the free bytes that follow it */
    void *owner; /* the caller's */
    struct tg_slab *slab;
    struct tg_gpu_block *previous, *next;                   /* in its slab, by address */
    struct tg_gpu_block *previous_with_gap, *next_with_gap; /* in any slab, in no order */
} tg_gpu_block;

typedef struct tg_slab {
    tg_gpu_block start; /* has no bytes, and owns the gap before the first real block */
    int64_t bytes;
    int64_t used;
    struct tg_slab *next;
} tg_slab;

/* Zeroed, it has no slab. */
typedef struct {
    tg_slab *first;
    tg_gpu_block *with_gaps;
    int64_t bytes;
    int64_t used;
} tg_slabs;

/* The caller owns the structs of slabs and blocks. Only an empty slab may be removed. */
void tg_add_slab(tg_slabs *slabs, tg_slab *slab, void *memory, int64_t bytes);
void tg_remove_slab(tg_slabs *slabs, tg_slab *slab);

/* The block that the smallest gap of at least `bytes` follows, or NULL. */
tg_gpu_block *tg_best_gap(const tg_slabs *slabs, int64_t bytes);

/* Puts a block, whose `bytes` and `owner` are set, at the start of the gap after `before`. */
void tg_insert_block(tg_slabs *slabs, tg_gpu_block *before, tg_gpu_block *block);
void tg_remove_block(tg_slabs *slabs, tg_gpu_block *block);

typedef struct {
    char *to;
    const char *from; /* the two ranges may overlap, but only if `to` is the lower */
    int64_t bytes;
    /* Free memory outside both ranges, through which the bytes may pass. It may have none. */
    char *spare;
    int64_t spare_bytes;
} tg_block_move;

typedef struct {
    bool (*may_move)(void *context, const tg_gpu_block *block); /* NULL if all may */
    void (*move)(void *context, tg_block_move move);
    void *context;
} tg_block_mover;

/* Makes a gap of at least `bytes` by moving few bytes of blocks, and returns the block that it
 * follows. That succeeds if one slab has so much free and all blocks may move. Otherwise it may
 * return NULL, even after moving some. */
tg_gpu_block *tg_make_gap(tg_slabs *slabs, int64_t bytes, const tg_block_mover *mover);

#endif
