/* The conditions under which a call may take each of the fused paths, and their workspace. */
#include "ops/attention/paths.h"

/* Fused kernels move 16 bytes at a time, and count rows and blocks in 32 bits. */
enum { CHUNK = 8, CHUNK_BYTES = 16, MOST_ROWS = 1 << 30 };

static bool has_aligned_rows(const tg_heads *x) {
    return (uintptr_t)x->data % CHUNK_BYTES == 0 &&
           (x->batch | x->head | x->member | x->row) % CHUNK == 0 && x->row <= INT32_MAX;
}

static bool is_fit_width(int64_t width, int64_t widest) {
    return width > 0 && width <= widest && width % CHUNK == 0;
}

/* What both fused paths ask of a call. The kernels take a row's largest score before they scale it,
 * so the scale must be positive. */
static bool can_be_fused(const tg_attention_problem *p, int64_t widest_head) {
    const tg_heads *operands[] = {&p->q, &p->k, &p->v, &p->y, &p->dy, &p->dq, &p->dk, &p->dv};
    for (int o = 0; o < TG_COUNT_OF(operands); o++)
        if (!has_aligned_rows(operands[o])) return false;
    int64_t heads = p->batches * p->heads * p->members;
    return p->dtype == TG_BF16 && isnormal((float)p->scale) && p->scale > 0 &&
           is_fit_width(p->key_width, widest_head) && is_fit_width(p->value_width, widest_head) &&
           heads > 0 && p->queries > 0 && p->keys > 0 &&
           tg_max64(p->queries, p->all_keys) <= MOST_ROWS / heads;
}

bool tg_suits_flash(const tg_call *call, const tg_attention_problem *p) {
    return tg_may_take(call, TG_TENSOR_CORE_ATTENTION) && can_be_fused(p, 256) &&
           (p->soft_cap == 0 || isnormal((float)(p->scale / p->soft_cap)));
}

/* cuDNN's dropout would keep other weights than the CPU's, and its causal mask starts at the first
 * key, which agrees with ours only if there are as many queries as keys. It also takes most of a
 * second to compile a kernel for a new shape. A key-value cache that is filling would need one for
 * each length, and a small call would never repay it. Our graphs for it have no window, soft cap or
 * packing. */
bool tg_suits_cudnn(const tg_call *call, const tg_attention_problem *p) {
    return tg_may_take(call, tg_cudnn_path_of(p)) && can_be_fused(p, 128) && !p->drops &&
           !p->mask.data && !p->window && p->soft_cap == 0 && !p->is_packed &&
           p->keys == p->all_keys && (!p->is_causal || p->queries == p->keys) &&
           p->queries > TG_FLASH_TILE && p->keys > TG_FLASH_TILE;
}

/* For the backward pass, enough to hold all the operands of each member again, in f32 and in padded
 * blocks. The forward pass needs only a few counters. */
int64_t tg_most_cudnn_workspace(const tg_attention_problem *p) {
    enum { BLOCK = 128, FOR_COUNTERS = 64 << 10 };
    int64_t rows = tg_round_up(p->queries, BLOCK) + tg_round_up(p->keys, BLOCK);
    int64_t floats = p->batches * p->heads * p->members * rows * (p->key_width + p->value_width);
    return FOR_COUNTERS + (p->is_gradient ? floats * (int64_t)sizeof(float) : 0);
}

int64_t tg_flash_row_terms_bytes(const tg_attention_problem *p) {
    return p->batches * p->heads * p->members * tg_round_up(p->queries, TG_FLASH_TILE) * 2 *
           (int64_t)sizeof(float);
}
