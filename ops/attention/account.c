/* The account of attention: which path a call takes on a GPU, and the launches and work of that
 * path. It cannot see where packed examples start, so it states the work of one that fills the row.
 */
#include "ops/attention/account.h"

#include "ops/attention/paths.h"
#include "ops/attention/strips.h"

/* The scores of one head that causality and the window leave. */
static double visible_scores(const tg_attention_problem *p) {
    if (!p->is_causal) return (double)p->queries * (double)p->keys;
    return tg_causal_scores(p->queries, p->keys) -
           (p->window ? tg_causal_scores(p->queries, p->keys - p->window) : 0);
}

/* The bytes of a call, less the tiles of keys and values that lie before every query's window. */
static double bytes_used(const tg_call *call, const tg_attention_problem *p) {
    int64_t skipped = tg_first_visible_key(p, 0) / TG_FLASH_TILE * TG_FLASH_TILE;
    double unseen = (double)skipped / (double)tg_max64(p->keys, 1);
    return tg_call_bytes(call) - unseen * (tg_view_bytes(&call->inputs[TG_ATTENTION_K]) +
                                           tg_view_bytes(&call->inputs[TG_ATTENTION_V]));
}

/* The warp instructions of strip_weights.cu for each 32 scores, from its sm_90 machine code. They
 * limit that kernel, since it scales, masks and exponentiates every score in each of its passes
 * over the row. */
enum { WEIGHING_INSTRUCTIONS = 130, GRADIENT_WEIGHING_INSTRUCTIONS = 200 };

static double first_keys_bytes(const tg_strip *strip) {
    int64_t queries = strip->rows / (strip->p.heads * strip->p.members);
    return strip->p.is_packed ? (double)queries * sizeof(int32_t) : 0;
}

static bool account_weighing(tg_launcher *launcher, const tg_strip *strip) {
    const tg_attention_problem *p = &strip->p;
    double rows = (double)strip->rows, wide = p->dtype == TG_F64 ? sizeof(double) : sizeof(float);
    double seen = (double)(tg_end_of_visible_keys(p, strip->first_query) +
                           tg_end_of_visible_keys(p, strip->first_query + strip->queries - 1)) /
                      2 -
                  (double)strip->first_key;
    /* A thread takes four scores at a time. */
    double read = fmin(seen + 1.5, (double)(p->keys - strip->first_key));
    double of_row = read * wide + (double)strip->columns * (double)tg_dtype_size(p->dtype);
    double per_score = p->is_gradient ? GRADIENT_WEIGHING_INSTRUCTIONS : WEIGHING_INSTRUCTIONS;
    tg_account_add(
        launcher->account,
        (tg_launch_account){.name = "softmax",
                            .work = TG_VECTOR_WORK,
                            .bytes = rows * ((p->is_gradient ? 2 * of_row : of_row + wide) +
                                             (p->mask.data ? seen : 0)) +
                                     first_keys_bytes(strip),
                            .instructions = rows * seen * per_score / 32});
    return true;
}

static double bytes_of(const tg_matrices *m) {
    return (double)m->shape.rows * (double)m->shape.columns * (double)tg_dtype_size(m->dtype);
}

/* strip_products.cu uses no tensor cores, so bf16 costs what f32 does. */
static bool account_packed_product(tg_launcher *launcher, const tg_strip *strip, tg_strip_sum sum,
                                   const tg_gemm *gemm) {
    const tg_product_shape shape = {gemm->batches, gemm->c.shape.rows, gemm->c.shape.columns,
                                    gemm->a.shape.columns};
    double of_head = bytes_of(&gemm->a) + bytes_of(&gemm->b) +
                     bytes_of(&gemm->c) * (sum == TG_OVER_QUERIES ? 2 : 1);
    tg_account_add(
        launcher->account,
        (tg_launch_account){.name = "packed product",
                            .work = gemm->dtype == TG_F64 ? TG_F64_PRODUCT : TG_PRODUCT,
                            .flops = 2 * (double)shape.batches * (double)shape.rows *
                                     (double)shape.columns * (double)shape.terms,
                            .bytes = (double)shape.batches * of_head + first_keys_bytes(strip),
                            .product = shape});
    return true;
}

/* The instructions that a warp of one of our fused kernels runs for its 16 x 64 scores of a tile,
 * from the sm_90 machine code. They depend on the head's width. Dropout adds those of Philox, and a
 * soft cap those of its tanh. With dropout or with narrow heads, the instructions take longer than
 * the products. */
typedef struct {
    int up_to_64, up_to_128, up_to_256, for_dropout, for_cap;
    int visits_above_128; /* of a tile, by the blocks that share its columns */
} tile_instructions;

static const tile_instructions in_forward = {304, 397, 606, 550, 150, 1},
                               in_dq = {274, 341, 532, 550, 270, 1},
                               in_dk_and_dv = {389, 481, 643, 690, 310, 2};

static double instructions_of(const tg_attention_problem *p, const tile_instructions *each) {
    enum { WARPS = 4 };
    int64_t tiles = 0, width = tg_max64(p->key_width, p->value_width);
    for (int64_t first = 0; first < p->queries; first += TG_FLASH_TILE) {
        int64_t last = tg_min64(first + TG_FLASH_TILE, p->queries) - 1;
        tiles += tg_ceil_div(tg_end_of_visible_keys(p, last), TG_FLASH_TILE) -
                 tg_first_visible_key(p, first) / TG_FLASH_TILE;
    }
    int plain = width <= 64 ? each->up_to_64 : width <= 128 ? each->up_to_128 : each->up_to_256;
    if (width > 128) tiles *= each->visits_above_128;
    return (double)(p->batches * p->heads * p->members) * (double)tiles * WARPS *
           (plain + (p->drops ? each->for_dropout : 0) + (p->soft_cap != 0 ? each->for_cap : 0));
}

/* Adds a fused kernel whose products are `passes` times those of a forward pass. The backward pass
 * is always counted as 2.5, although ours repeats two products to keep its sums in a fixed order,
 * because the rate of attention is defined by the work that is needed. */
static void add_fused(tg_account *account, const tg_attention_problem *p, const char *name,
                      double passes, double bytes, double instructions) {
    int64_t heads = p->batches * p->heads * p->members;
    double flops = 2 * (double)heads * visible_scores(p) * (double)(p->key_width + p->value_width);
    tg_account_add(account,
                   (tg_launch_account){.name = name,
                                       .work = TG_BF16_PRODUCT,
                                       .is_attention = true,
                                       .flops = passes * flops,
                                       .bytes = bytes,
                                       .instructions = instructions,
                                       .product = {heads, p->queries, p->keys, p->key_width}});
}

static void account_flash_backward(const tg_call *call, const tg_attention_problem *p,
                                   tg_account *account) {
    account->workspace_bytes[TG_FOR_KERNEL] = tg_flash_row_terms_bytes(p);
    double kept = tg_view_bytes(&call->inputs[TG_ATTENTION_Y]) +
                  tg_view_bytes(&call->inputs[TG_ATTENTION_LOGSUMEXP]);
    double dq = tg_view_bytes(&call->outputs[0]);
    double dk_and_dv = tg_view_bytes(&call->outputs[1]) + tg_view_bytes(&call->outputs[2]);
    double terms = (double)account->workspace_bytes[TG_FOR_KERNEL];
    add_fused(account, p, "flash dq", 1, bytes_used(call, p) + terms - dk_and_dv,
              instructions_of(p, &in_dq));
    add_fused(account, p, "flash dk, dv", 1.5, tg_call_bytes(call) + terms - kept - dq,
              instructions_of(p, &in_dk_and_dv));
}

void tg_account_attention(const tg_call *call, tg_device_kind kind, tg_account *account) {
    tg_attention_problem p;
    tg_describe_attention(call, &p);
    if (kind != TG_DEVICE_CUDA) {
        /* A core takes its queries a block at a time, however narrow the heads are. */
        tg_account_add(account, (tg_launch_account){.name = "blocks",
                                                    .bytes = bytes_used(call, &p),
                                                    .product.columns = 128});
        return;
    }
    if (tg_suits_cudnn(call, &p)) {
        add_fused(account, &p, "cudnn", p.is_gradient ? 2.5 : 1, tg_call_bytes(call), 0);
        account->workspace_bytes[TG_FOR_LIBRARY] = tg_most_cudnn_workspace(&p);
    } else if (!tg_suits_flash(call, &p)) {
        tg_launcher launcher = tg_accounting_launcher(call, account);
        tg_attend_in_strips(&launcher, &p,
                            (tg_strip_kernels){account_weighing, account_packed_product});
    } else if (p.is_gradient) {
        account_flash_backward(call, &p, account);
    } else {
        add_fused(account, &p, "flash", 1, bytes_used(call, &p), instructions_of(&p, &in_forward));
    }
}
