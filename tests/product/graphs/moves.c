/* What a random program can do next. A move that does not suit its operand does nothing. */
#include "tests/product/graphs/program.h"

#include <math.h>

static const tg_dtype types[] = {TG_F32, TG_F32, TG_F32, TG_F64, TG_F64, TG_BF16, TG_I32};

static int choose(program *self, int64_t options) {
    return roll(&self->die, options);
}

static tg_dtype random_type(program *self) {
    return types[choose(self, COUNT(types))];
}

static int64_t random_extent(program *self) {
    return choose(self, 40) ? 1 + choose(self, 7) : 0;
}

static tg_shape random_shape(program *self) {
    tg_shape shape = {.rank = choose(self, 10) ? 1 + choose(self, 3) : 0};
    do {
        for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = random_extent(self);
    } while (shape_count(shape) > MOST_ELEMENTS / 2);
    return shape;
}

/* Favours recent variables, which makes chains, but may take any, which shares values. */
static variable *random_variable(program *self) {
    for (;;) {
        int reach = choose(self, 2) && self->count > 2 ? 2 : self->count;
        variable *chosen = &self->variables[self->count - 1 - choose(self, reach)];
        if (!chosen->may_have_expired) return chosen;
    }
}

/* A variable of this shape and type: an old one if there is one, and otherwise a new input. */
static variable *partner(program *self, tg_shape shape, tg_dtype dtype) {
    int first = choose(self, self->count);
    for (int i = 0; i < self->count; i++) {
        variable *old = &self->variables[(first + i) % self->count];
        bool fits = old->dtype == dtype && tg_shape_equal(old->ids.shape, shape);
        if (fits && !old->may_have_expired && choose(self, 3)) return old;
    }
    return add_input(self, shape, dtype);
}

static tg_shape narrower_shape(program *self, tg_shape shape) {
    if (choose(self, 2)) return shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!choose(self, 3)) shape.dims[axis] = 1;
    return shape.rank && choose(self, 2) ? shape_without(shape, 0) : shape;
}

static tg_dtype promoted(tg_dtype a, tg_dtype b) {
    static const tg_dtype widest_first[] = {TG_F64, TG_F32, TG_BF16, TG_I64};
    for (size_t i = 0; i < COUNT(widest_first); i++)
        if (a == widest_first[i] || b == widest_first[i]) return widest_first[i];
    return TG_I32;
}

static void new_input(program *self, variable *x) {
    (void)x;
    tg_shape shape = random_shape(self);
    add_input(self, shape, random_type(self));
}

static void combine(program *self, variable *x) {
    static const struct {
        const char *name;
        tg_tensor *(*record)(tg_tensor *, tg_tensor *);
        binary_formula *evaluate;
    } ops[] = {{"add", tg_add, number_add},
               {"sub", tg_sub, number_sub},
               {"mul", tg_mul, number_mul},
               {"maximum", tg_maximum, number_max}};
    tg_shape shape = narrower_shape(self, x->ids.shape);
    /* Scalars have promotion rules of their own. */
    bool mixes_types = shape.rank > 0 && !choose(self, 4);
    variable *y = partner(self, shape, mixes_types ? random_type(self) : x->dtype);
    bool swaps = choose(self, 2);
    variable *a = swaps ? y : x, *b = swaps ? x : y;
    int op = choose(self, COUNT(ops));
    tg_dtype dtype = promoted(a->dtype, b->dtype);
    add_result(self, ops[op].name, a, b, ops[op].record(a->tensor, b->tensor), dtype,
               array_zip(ops[op].evaluate, stored_ids(a->ids, dtype), stored_ids(b->ids, dtype)));
}

static void squash(program *self, variable *x) {
    tg_dtype dtype = tg_dtype_is_float(x->dtype) ? x->dtype : TG_F32;
    add_result(self, "tanh", x, NULL, tg_tanh(x->tensor), dtype,
               map_ids(number_tanh, stored_ids(x->ids, dtype)));
}

static void rectify(program *self, variable *x) {
    add_result(self, "relu", x, NULL, tg_relu(x->tensor), x->dtype, map_ids(number_relu, x->ids));
}

static void scale(program *self, variable *x) {
    double factor = choose(self, 7) - 3;
    add_result(self, "mul_scalar", x, NULL, tg_mul_scalar(x->tensor, factor), x->dtype,
               array_zip(number_mul, x->ids, array_full(TG_SCALAR, number_new(factor))));
}

static void cast(program *self, variable *x) {
    tg_dtype dtype = random_type(self);
    if (tg_dtype_is_float(dtype))
        add_result(self, "cast", x, NULL, tg_cast(x->tensor, dtype), dtype, x->ids);
}

static void detach(program *self, variable *x) {
    add_result(self, "detach", x, NULL, tg_detach(x->tensor), x->dtype,
               map_ids(number_detach, x->ids));
}

static void permute(program *self, variable *x) {
    tg_shape axes = all_axes(x->ids.shape.rank);
    for (int i = axes.rank - 1; i > 0; i--) {
        int j = choose(self, i + 1);
        int64_t moved = axes.dims[i];
        axes.dims[i] = axes.dims[j];
        axes.dims[j] = moved;
    }
    add_result(self, "permute", x, NULL, tg_permute(x->tensor, axes), x->dtype,
               array_permute(x->ids, axes));
    note(self, "  by %s\n", tg_format_shape(axes).text);
}

static void reshape(program *self, variable *x) {
    tg_shape shape = {.rank = 1 + choose(self, 3)};
    int64_t remaining = x->ids.count;
    for (int axis = 0; axis + 1 < shape.rank; axis++) {
        do shape.dims[axis] = 1 + choose(self, 8);
        while (remaining % shape.dims[axis]);
        remaining /= shape.dims[axis];
    }
    shape.dims[shape.rank - 1] = remaining;
    add_result(self, "reshape", x, NULL, tg_reshape(x->tensor, shape), x->dtype,
               array_reshape(x->ids, shape));
}

static void expand(program *self, variable *x) {
    tg_shape shape = x->ids.shape;
    if (shape.rank < 4 && choose(self, 2)) shape = shape_with(shape, 0, 1);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == 1) shape.dims[axis] = random_extent(self);
    if (shape_count(shape) > MOST_ELEMENTS) return;
    add_result(self, "expand", x, NULL, tg_expand(x->tensor, shape), x->dtype,
               array_expand(x->ids, shape));
}

static void slice(program *self, variable *x) {
    if (x->ids.shape.rank == 0) return;
    int axis = choose(self, x->ids.shape.rank), extent = (int)x->ids.shape.dims[axis];
    int start = choose(self, extent / 2 + 1), stop = extent - choose(self, extent / 3 + 1);
    int step = choose(self, 2) ? 1 : 2 + choose(self, 2);
    add_result(self, "slice", x, NULL, tg_slice(x->tensor, axis, start, stop, step), x->dtype,
               array_slice(x->ids, axis, start, stop, step));
    note(self, "  %d:%d:%d on axis %d\n", start, stop, step, axis);
}

static void concat(program *self, variable *x) {
    tg_shape shape = x->ids.shape;
    if (shape.rank == 0) return;
    int axis = choose(self, shape.rank), count = 2 + choose(self, 2);
    if (choose(self, 2)) shape.dims[axis] = random_extent(self);
    if (2 * x->ids.count + shape_count(shape) > MOST_ELEMENTS) return;
    variable *y = partner(self, shape, x->dtype);
    add_result(self, count == 2 ? "concat" : "concat, with the first again,", x, y,
               tg_concat((tg_tensor *[]){x->tensor, y->tensor, x->tensor}, (size_t)count, axis),
               x->dtype, array_concat((array[]){x->ids, y->ids, x->ids}, count, axis));
}

static void sum(program *self, variable *x) {
    tg_shape axes = TG_SCALAR;
    for (int axis = 0; axis < x->ids.shape.rank; axis++)
        if (choose(self, 2)) axes.dims[axes.rank++] = axis;
    if (axes.rank == 0) return;
    bool keep = choose(self, 2);
    add_result(self, "sum", x, NULL, tg_sum_over(x->tensor, axes, keep),
               tg_dtype_is_float(x->dtype) ? x->dtype : TG_I64,
               array_reduce(number_add, number_new(0), x->ids, axes, keep));
    note(self, "  over %s\n", tg_format_shape(axes).text);
}

static void maximum(program *self, variable *x) {
    if (x->ids.shape.rank == 0 || x->ids.count == 0) return;
    int axis = choose(self, x->ids.shape.rank);
    bool keep = choose(self, 2);
    add_result(self, "max", x, NULL, tg_max_over(x->tensor, TG_AXES(axis), keep), x->dtype,
               array_reduce(number_max, number_new(-1e300), x->ids, TG_AXES(axis), keep));
    note(self, "  over axis %d\n", axis);
}

/* [..., M, K, 1] times [..., 1, K, N], summed over K. */
static array multiply_ids(array a, array b) {
    array terms = array_zip(number_mul, array_reshape(a, shape_with(a.shape, -1, 1)),
                            array_reshape(b, shape_with(b.shape, -3, 1)));
    return array_reduce(number_add, number_new(0), terms, TG_AXES(-2), false);
}

static void matmul(program *self, variable *x) {
    tg_shape shape = x->ids.shape;
    if (shape.rank < 2) return;
    int64_t depth = shape.dims[shape.rank - 1], columns = random_extent(self);
    tg_shape rows = shape_without(shape, -1), batch = narrower_shape(self, shape_without(rows, -1));
    tg_shape right = shape_with(shape_with(batch, -1, depth), -1, columns);
    if (shape_count(rows) * columns > MOST_ELEMENTS || shape_count(right) > MOST_ELEMENTS) return;
    variable *y = partner(self, right, x->dtype);
    if (!choose(self, 3) && shape_count(rows) * shape.dims[shape.rank - 2] <= MOST_ELEMENTS)
        y = add_result(self, "transpose", x, NULL, tg_transpose(x->tensor, -1, -2), x->dtype,
                       array_transpose(x->ids, -1, -2));
    add_result(self, "matmul", x, y, tg_matmul(x->tensor, y->tensor), x->dtype,
               multiply_ids(x->ids, y->ids));
}

static bool broadcasts_to(tg_shape from, tg_shape to) {
    if (from.rank > to.rank) return false;
    for (int i = 1; i <= from.rank; i++)
        if (from.dims[from.rank - i] != 1 && from.dims[from.rank - i] != to.dims[to.rank - i])
            return false;
    return true;
}

/* Assigns or adds x to a state variable, from which x may well have been computed. If x does not
 * suit that variable, a scalar takes its place. */
static void update(program *self, variable *x) {
    int first = choose(self, self->count);
    for (int i = 0; i < self->count; i++) {
        variable *state = &self->variables[(first + i) % self->count];
        if (!state->is_state) continue;
        bool truncates = !tg_dtype_is_float(state->dtype) && tg_dtype_is_float(x->dtype);
        if (truncates || !broadcasts_to(x->ids.shape, state->ids.shape))
            x = partner(self, TG_SCALAR, state->dtype);
        bool adds = choose(self, 3);
        note(self, "t%d %s t%d\n", state->name, adds ? "+=" : ":=", x->name);
        (adds ? tg_assign_add : tg_assign)(state->tensor, x->tensor);
        array ids = stored_ids(x->ids, state->dtype);
        ids = adds ? array_zip(number_add, state->ids, ids) : array_expand(ids, state->ids.shape);
        state->ids = stored_ids(ids, state->dtype);
        for (variable *old = self->variables; old < self->variables + self->count; old++)
            old->is_stale = old->reads_state && !old->is_state;
        return;
    }
}

static void read_value(program *self, variable *x) {
    check_variable(self, choose(self, 2) ? x : &self->variables[choose(self, self->count)]);
}

static void realize_two(program *self, variable *x) {
    variable *y = random_variable(self);
    note(self, "realize t%d t%d\n", x->name, y->name);
    tg_realize_all((tg_tensor *[]){x->tensor, y->tensor}, 2);
    note_expiries(self);
}

static void retain(program *self, variable *x) {
    if (x->is_retained) return;
    note(self, "retain t%d\n", x->name);
    tg_retain(x->tensor);
    x->is_retained = true;
}

static bool is_growing_too_large(const variable *x) {
    for (int64_t i = 0; i < x->ids.count; i++)
        if (fabs(value_of(x->ids.data[i]).value) > 30) return true;
    return false;
}

void make_move(program *self) {
    static void (*const moves[])(program *, variable *) = {
        new_input, combine, combine, combine,    combine,    squash,     rectify, scale,
        cast,      detach,  permute, permute,    reshape,    reshape,    expand,  slice,
        slice,     concat,  sum,     sum,        maximum,    matmul,     matmul,  update,
        update,    update,  retain,  read_value, read_value, realize_two};
    if (self->count == 0) new_input(self, NULL);
    variable *x = random_variable(self);
    if (is_growing_too_large(x))
        squash(self, x);
    else
        moves[choose(self, COUNT(moves))](self, x);
}
