/* Calls a user's kernel on one tile, and implements the tg_tile_* functions by which that kernel
 * finds its operands. */
#include "ops/custom/custom.h"
#include "ops/insertable.h"
#include "runtime/platform/gpu/gpu.h"

#include <string.h>

struct tg_tile {
    const tg_call *call;
    const tg_custom_attrs *attrs;
    tg_terms terms;
};

static void fill_on_cpu(void *data, int byte, size_t bytes) {
    memset(data, byte, bytes);
}

bool tg_needs_copy_to_update(const tg_call *call, int result, tg_call *copy) {
    int input = (int)((const tg_custom_attrs *)call->attrs)->updates[result];
    if (input < 0 || call->inputs[input].data == call->outputs[result].data) return false;
    *copy = *call;
    copy->attrs = NULL;
    copy->input_count = copy->output_count = 1;
    copy->inputs[0] = call->inputs[input];
    copy->outputs[0] = call->outputs[result];
    copy->accumulate[0] = false;
    return true;
}

static bool run(const tg_call *call, tg_tile_kernel kernel, tg_kernel copier,
                void (*fill)(void *data, int byte, size_t bytes)) {
    tg_tile tile = {.call = call, .attrs = call->attrs};
    tg_parse_terms(tile.attrs->axes, &tile.terms);
    for (int o = 0; o < call->output_count; o++) {
        const tg_view *result = &call->outputs[o];
        tg_call copy;
        if (tg_needs_copy_to_update(call, o, &copy) && !copier(&copy)) return false;
        if (result->data && !call->accumulate[o] && tg_is_summed(&tile.terms, o))
            fill(result->data, 0, (size_t)tg_view_count(result) * tg_dtype_size(result->dtype));
    }
    kernel(&tile);
    return true;
}

bool tg_run_custom_on_cpu(const tg_call *call) {
    return run(call, ((const tg_custom_attrs *)call->attrs)->cpu,
               tg_insertable.copy->cpu[call->isa], fill_on_cpu);
}

bool tg_run_custom_on_gpu(const tg_call *call) {
    return run(call, ((const tg_custom_attrs *)call->attrs)->cuda, tg_insertable.copy->cuda,
               tg_gpu_fill);
}

void tg_tile_fail(const tg_tile *tile, tg_status status, const char *message) {
    tg_call_fail(tile->call, status == TG_OK ? TG_ERROR_ARGUMENT : status, "%s: %s",
                 tile->attrs->name, message ? message : "the kernel failed");
}

static bool has_index(const tg_tile *tile, const char *kind, size_t index, int count) {
    return index < (size_t)count ||
           tg_call_fail(tile->call, TG_ERROR_ARGUMENT, "%s: its kernel asked for %s %zu of %d",
                        tile->attrs->name, kind, index, count);
}

const void *tg_tile_input(const tg_tile *tile, size_t index) {
    const tg_call *call = tile->call;
    return has_index(tile, "input", index, call->input_count) ? call->inputs[index].data : NULL;
}

void *tg_tile_result(const tg_tile *tile, size_t index) {
    const tg_call *call = tile->call;
    return has_index(tile, "result", index, call->output_count) ? call->outputs[index].data : NULL;
}

double tg_tile_number(const tg_tile *tile, size_t index) {
    return has_index(tile, "number", index, TG_CUSTOM_MAX_NUMBERS) ? tile->call->args[index].number
                                                                   : 0;
}

/* An operand that has the axis, and its dimension there. NULL after failing the op. */
static const tg_view *find_letter(const tg_tile *tile, char axis, int *dimension) {
    for (int k = 0; k < tile->terms.count; k++) {
        const tg_view *view = tg_operand_of(tile->call, k);
        *dimension = tg_term_dimension(&tile->terms.terms[k], view->rank, axis);
        if (*dimension != TG_WHOLE) return view;
    }
    tg_call_fail(tile->call, TG_ERROR_ARGUMENT,
                 "%s: its kernel asked about '%c', which is no letter of \"%s\"", tile->attrs->name,
                 axis, tile->attrs->axes);
    return NULL;
}

int64_t tg_tile_extent(const tg_tile *tile, char axis) {
    for (int k = 0; k < tile->terms.count && axis == '*'; k++) {
        const tg_term *term = &tile->terms.terms[k];
        const tg_view *view = tg_operand_of(tile->call, k);
        if (term->has_star) return tg_product(view->dims, view->rank - term->length);
    }
    int d = 0;
    const tg_view *view = find_letter(tile, axis, &d);
    return view ? view->dims[d] : 0;
}

int64_t tg_tile_origin(const tg_tile *tile, char axis) {
    int d = 0;
    const tg_view *view = find_letter(tile, axis, &d);
    return view ? view->origin[d] : 0;
}

int64_t tg_tile_full_extent(const tg_tile *tile, char axis) {
    int d = 0;
    const tg_view *view = find_letter(tile, axis, &d);
    return view ? view->full[d] : 0;
}

void *tg_tile_data(const tg_tile *tile) {
    return tile->attrs->data;
}

void *tg_tile_stream(const tg_tile *tile) {
    return tile->call->stream;
}

void *tg_tile_workspace(const tg_tile *tile, int64_t bytes) {
    if (bytes >= 0 && bytes <= TG_MAX_BYTES) return tg_call_workspace(tile->call, bytes);
    tg_tile_fail(tile, TG_ERROR_ARGUMENT, "no workspace can have the size that it asked for");
    return NULL;
}
