/* An *epilogue* is work that cuBLASLt does on a product's result before storing it, which saves a
 * pass over memory. Only plans for a GPU ask for one. Its plain path is the product alone, followed
 * by a call of the op that the epilogue stands for. */
#ifndef TG_OPS_MATMUL_EPILOGUE_H
#define TG_OPS_MATMUL_EPILOGUE_H

#include "ops/matmul/matmul.h"
#include "ops/self_test.h"

extern const tg_op tg_op_sum;

/* A call of another op's kernel, on some of a matmul's operands. */
typedef struct {
    const tg_op *op; /* NULL if there is nothing to do */
    tg_call call;
} tg_side_call;

tg_side_call tg_cast_call(const tg_call *like, const tg_view *to, const tg_view *from);

/* The plain path of a matmul. */
typedef struct {
    tg_side_call before; /* copies an addend to the result, unless it is read in place */
    tg_call product;
    tg_side_call after;
} tg_plain_steps;

tg_plain_steps tg_find_plain_steps(const tg_call *call, bool may_read_addend_in_place,
                                   tg_products *products);

/* Whether the planner asks for this epilogue. */
bool tg_uses_epilogue(tg_epilogue epilogue);

void tg_self_test_product_epilogues(tg_self_test *test);

#endif
