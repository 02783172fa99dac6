/* Strided copies on the CPU. Contiguous rows are one memcpy, and transpositions go block by block
 * so that each cache line is fetched once. */
#include "ops/copy/copy.h"
#include "ops/matmul/float_registers.h"

/* Rows and columns of a block, all of whose source lines stay in the L1 cache. */
enum { SIDE = 64 };

typedef struct {
    int64_t rows, to_row, from_row;
    int64_t columns, to_column, from_column;
} plane;

TG_INLINE void copy_plane(char *to, const char *from, const plane *p, int64_t size) {
    for (int64_t left = 0; left < p->columns; left += SIDE)
        for (int64_t r = 0; r < p->rows; r++)
            for (int64_t c = left; c < tg_min64(left + SIDE, p->columns); c++)
                memcpy(to + (r * p->to_row + c * p->to_column) * size,
                       from + (r * p->from_row + c * p->from_column) * size, (size_t)size);
}

/* Whether the plane is a transposition that can go through vector registers, a square at a time.
 * Shuffles keep every bit, so the code for floats serves any type of four bytes. */
static bool has_squares(const plane *p) {
    return p->to_column == 1 && p->from_row == 1 && p->rows >= TG_LANES && p->columns >= TG_LANES;
}

TG_CPU_KERNEL(copy) {
    tg_loop loop;
    tg_loop_init(&loop, &call->outputs[0], call->inputs, 1);
    plane p = {1, 0, 0, tg_loop_length(&loop), tg_loop_step(&loop, 0), tg_loop_step(&loop, 1)};
    int transposed = tg_transposed_dimension(&loop);
    if (transposed >= 0) {
        p.rows = loop.dims[transposed];
        p.to_row = loop.strides[0][transposed];
        p.from_row = 1;
        loop.dims[transposed] = 1;
    }
    int64_t size = (int64_t)tg_dtype_size(call->outputs[0].dtype);
    tg_loop_row row = {{0}, {0}};
    do {
        char *to = (char *)call->outputs[0].data + row.offsets[0] * size;
        const char *from = (const char *)call->inputs[0].data + row.offsets[1] * size;
        /* With the size a constant, each memcpy is one move. */
        if (p.to_column == 1 && p.from_column == 1)
            memcpy(to, from, (size_t)(p.columns * size));
        else if (size == 1)
            copy_plane(to, from, &p, 1);
        else if (size == 2)
            copy_plane(to, from, &p, 2);
        else if (size == 4 && has_squares(&p))
            transpose((float *)to, p.to_row, (const float *)from, p.from_column, p.rows, p.columns);
        else if (size == 4)
            copy_plane(to, from, &p, 4);
        else
            copy_plane(to, from, &p, 8);
    } while (tg_loop_next(&loop, &row));
    return true;
}
