/* How linear_cross_entropy leaves out the rows whose label is ignored. It lists the others, the
 * *trained* rows, gathers them into dense chunks, and scatters each chunk's results to where its
 * rows came from. A bad label counts as trained, so that it still spoils the results. */
#ifndef TG_OPS_CROSS_ENTROPY_TRAINED_ROWS_H
#define TG_OPS_CROSS_ENTROPY_TRAINED_ROWS_H

#include "ops/cross_entropy/cross_entropy.h"
#include "ops/matmul/launcher.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The operands that have something for each row, as matrices. All but x and dx have one column, and
 * dx has no data if it is not wanted. */
typedef struct {
    tg_matrices x, labels, scales, losses, dx;
} tg_loss_rows;

/* A move between a call's rows and a chunk's, in plain numbers that a GPU can be given. Row i of
 * the chunk is the call's row places[i], for i below `count`. Any further rows are padding. */
typedef struct {
    tg_loss_rows all, chunk;
    int64_t *places;
    int64_t count;
    int64_t ignored_label, classes;
} tg_row_move;

/* `launcher` is NULL on a CPU. */
typedef bool tg_move_rows(const tg_call *call, tg_launcher *launcher, const tg_row_move *move);

typedef struct {
    /* Fills in the places of all the trained rows, and gives the ignored rows their results. It
     * also reports any bad label, since a chunk does not know the label's position. */
    tg_move_rows *list;
    /* Copies x, the labels and the scales to the chunk. Padding is zeros with the ignored label. */
    tg_move_rows *gather;
    /* Copies the losses and dx back. */
    tg_move_rows *scatter;
} tg_row_movers;

extern const tg_row_movers tg_cpu_row_movers, tg_cuda_row_movers;

int64_t tg_count_ignored_rows(const tg_view *labels, const tg_arg *args);

TG_INLINE int64_t tg_label_of_row(const tg_loss_rows *rows, int64_t row) {
    return tg_load_integer(rows->labels.data, rows->labels.dtype,
                           row * rows->labels.shape.row_stride);
}

/* The scale or the loss of a row. */
TG_INLINE double tg_number_of_row(const tg_matrices *column, int64_t row) {
    return tg_load_double(column->data, column->dtype, row * column->shape.row_stride);
}

TG_INLINE void tg_set_number_of_row(const tg_matrices *column, int64_t row, double number) {
    tg_store_double(column->data, column->dtype, row * column->shape.row_stride, number);
}

/* The scale is infinite if no row is trained, and the mean is then NaN, as in PyTorch. */
TG_INLINE void tg_set_ignored_loss(const tg_loss_rows *all, int64_t row) {
    tg_set_number_of_row(&all->losses, row, tg_number_of_row(&all->scales, row) * 0);
}

TG_INLINE void tg_gather_label_and_scale(const tg_row_move *move, int64_t row) {
    bool is_padding = row >= move->count;
    ((int64_t *)move->chunk.labels.data)[row] =
        is_padding ? move->ignored_label : tg_label_of_row(&move->all, move->places[row]);
    tg_set_number_of_row(&move->chunk.scales, row,
                         is_padding ? 0 : tg_number_of_row(&move->all.scales, move->places[row]));
}

TG_INLINE void tg_scatter_loss(const tg_row_move *move, int64_t row) {
    tg_set_number_of_row(&move->all.losses, move->places[row],
                         tg_number_of_row(&move->chunk.losses, row));
}

#ifdef __cplusplus
}
#endif

#endif
