/* Calls a user's function on each element, as a double. */
#include "ops/loop.h"
#include "ops/map_elements/map_elements.h"

TG_CPU_KERNEL(map_elements) {
    const tg_view *x = &call->inputs[0];
    const tg_view *y = &call->outputs[0];
    tg_closure closure = {.args = {call->args[0], call->args[1]}};
    tg_loop loop;
    tg_loop_init(&loop, y, x, 1);
    tg_loop_row row = {{0}, {0}};
    do {
        for (int64_t i = 0; i < tg_loop_length(&loop); i++) {
            double value =
                tg_load_double(x->data, x->dtype, row.offsets[1] + i * tg_loop_step(&loop, 1));
            tg_store_double(y->data, y->dtype, row.offsets[0] + i * tg_loop_step(&loop, 0),
                            closure.function(closure.context, value));
        }
    } while (tg_loop_next(&loop, &row));
    return true;
}
