/* Counting, listing, gathering and scattering the trained rows on the host. */
#include "ops/cross_entropy/linear.h"

#include <string.h>

int64_t tg_count_ignored_rows(const tg_view *labels, const tg_arg *args) {
    int64_t count = 0;
    for (int64_t row = 0; row < labels->dims[0]; row++)
        count += tg_load_integer(labels->data, labels->dtype, row * labels->strides[0]) ==
                 args[TG_ARG_IGNORED_LABEL].integer;
    return count;
}

/* `to` is row-major. */
static void copy_row(const tg_matrices *to, int64_t to_row, const tg_matrices *from,
                     int64_t from_row) {
    size_t size = tg_dtype_size(to->dtype), columns = (size_t)to->shape.columns;
    char *out = tg_some_rows(*to, to_row, 1).data;
    const char *in = tg_some_rows(*from, from_row, 1).data;
    if (from->shape.column_stride == 1)
        memcpy(out, in, columns * size);
    else
        for (size_t i = 0; i < columns; i++)
            memcpy(out + i * size, in + i * (size_t)from->shape.column_stride * size, size);
}

static void clear_row(const tg_matrices *m, int64_t row) {
    memset(tg_some_rows(*m, row, 1).data, 0, (size_t)m->shape.columns * tg_dtype_size(m->dtype));
}

static bool list(const tg_call *call, tg_launcher *launcher, const tg_row_move *move) {
    (void)launcher;
    const tg_loss_rows *all = &move->all;
    int64_t count = 0;
    for (int64_t row = 0; row < all->x.shape.rows; row++) {
        int64_t label = tg_label_of_row(all, row);
        if (label == move->ignored_label) {
            tg_set_ignored_loss(all, row);
            if (all->dx.data) clear_row(&all->dx, row);
            continue;
        }
        if (label < 0 || label >= move->classes)
            tg_call_fault(call, call->inputs[TG_LOSS_LABELS].origin[0] + row, label);
        move->places[count++] = row;
    }
    return true;
}

static bool gather(const tg_call *call, tg_launcher *launcher, const tg_row_move *move) {
    (void)call, (void)launcher;
    for (int64_t row = 0; row < move->chunk.x.shape.rows; row++) {
        tg_gather_label_and_scale(move, row);
        if (row < move->count)
            copy_row(&move->chunk.x, row, &move->all.x, move->places[row]);
        else
            clear_row(&move->chunk.x, row);
    }
    return true;
}

static bool scatter(const tg_call *call, tg_launcher *launcher, const tg_row_move *move) {
    (void)call, (void)launcher;
    for (int64_t row = 0; row < move->count; row++) {
        tg_scatter_loss(move, row);
        if (move->all.dx.data) copy_row(&move->all.dx, move->places[row], &move->chunk.dx, row);
    }
    return true;
}

const tg_row_movers tg_cpu_row_movers = {list, gather, scatter};
