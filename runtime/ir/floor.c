#include "runtime/ir/floor.h"

/* The best that an H100 does, for each second. These stay fixed, so that floors compare across
 * commits. */
static const double LAUNCHES = 1 / 2e-6, BYTES = 2.9e12, PRODUCT_FLOPS = 680e12,
                    ATTENTION_FLOPS = 300e12, WARP_INSTRUCTIONS = 132 * 4 * 1.755e9;

tg_floor tg_floor_of(const tg_launch_account *launch) {
    double flops = launch->work == TG_VECTOR_WORK ? 0 : launch->flops;
    const double floors[TG_LIMIT_COUNT] = {
        [TG_BY_LAUNCHES] = 1 / LAUNCHES,
        [TG_BY_BYTES] = launch->bytes / BYTES,
        [TG_BY_PRODUCTS] = flops / (launch->is_attention ? ATTENTION_FLOPS : PRODUCT_FLOPS),
        [TG_BY_INSTRUCTIONS] = launch->instructions / WARP_INSTRUCTIONS};
    tg_floor worst = {0};
    for (tg_limit by = 0; by < TG_LIMIT_COUNT; by++)
        if (floors[by] > worst.seconds) worst = (tg_floor){floors[by], by};
    return worst;
}
