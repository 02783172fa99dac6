/* A tensor's values as nested lists. Only the elements that are shown are read. */
#include "runtime/api/host.h"
#include "runtime/api/inspect/text.h"
#include "runtime/base/numeric.h"
#include "runtime/graph/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <tilegrad/print.h>

typedef struct {
    tg_print_options options;
    tg_type type;
    int64_t shown[TG_MAX_RANK]; /* less than the extent on an elided axis */
    int64_t count;
    char *elements;
} excerpt;

static bool is_elided(const excerpt *self, int axis) {
    return self->shown[axis] < self->type.shape.dims[axis];
}

static void choose_shown(excerpt *self) {
    const tg_shape *shape = &self->type.shape;
    int64_t edge = self->options.edge;
    bool is_large = tg_product(shape->dims, shape->rank) > self->options.threshold;
    for (int d = 0; d < shape->rank; d++)
        self->shown[d] = is_large && shape->dims[d] - edge > edge ? 2 * edge : shape->dims[d];
    self->count = tg_product(self->shown, shape->rank);
}

static bool read_shown(excerpt *self, tg_tensor *tensor) {
    const tg_shape *shape = &self->type.shape;
    size_t size = tg_dtype_size(self->type.dtype);
    self->elements = malloc((size_t)self->count * size + 1);
    if (!self->elements) return tg_raise_out_of_memory() == TG_OK;
    if (self->count == tg_numel(tensor))
        return tg_read(tensor, self->elements, (size_t)self->count, self->type.dtype) == TG_OK;

    int last = shape->rank - 1;
    int64_t stretch = is_elided(self, last) ? self->options.edge : self->shown[last];
    int64_t index[TG_MAX_RANK] = {0};
    for (int64_t done = 0; done < self->count; done += stretch) {
        int64_t start[TG_MAX_RANK];
        for (int d = 0; d <= last; d++)
            start[d] =
                index[d] + (index[d] < self->options.edge ? 0 : shape->dims[d] - self->shown[d]);
        if (tg_read_stretch(tensor, start, stretch, self->elements + (size_t)done * size) != TG_OK)
            return false;
        index[last] += stretch - 1;
        tg_next_index(index, self->shown, shape->rank);
    }
    return true;
}

typedef struct {
    char text[32];
} element_text;

static element_text format_element(const excerpt *self, int64_t index) {
    element_text element;
    tg_dtype dtype = self->type.dtype;
    double number = tg_load_double(self->elements, dtype, index);
    if (dtype == TG_BOOL)
        snprintf(element.text, sizeof element.text, "%s", number != 0 ? "true" : "false");
    else if (!tg_dtype_is_float(dtype))
        snprintf(element.text, sizeof element.text, "%" PRId64,
                 tg_load_integer(self->elements, dtype, index));
    else /* A NaN's sign means nothing, and differs between machines. */
        snprintf(element.text, sizeof element.text, "%.*g", self->options.digits,
                 isnan(number) ? NAN : number);
    return element;
}

static void repeat(FILE *stream, char character, int count) {
    while (count-- > 0) fputc(character, stream);
}

static void write_separator(FILE *stream, int axis, int rank) {
    fputc(',', stream);
    repeat(stream, '\n', (int)tg_min64(rank - 1 - axis, 2));
    repeat(stream, ' ', axis == rank - 1 ? 1 : axis + 1);
}

static void write_nested(FILE *stream, const excerpt *self) {
    int rank = self->type.shape.rank;
    int width = 0;
    for (int64_t i = 0; i < self->count && rank > 1; i++)
        width = (int)tg_max64(width, (int64_t)strlen(format_element(self, i).text));

    int64_t index[TG_MAX_RANK] = {0};
    repeat(stream, '[', rank);
    fprintf(stream, "%*s", width, format_element(self, 0).text);
    for (int64_t i = 1; tg_next_index(index, self->shown, rank); i++) {
        int axis = rank - 1; /* the one that has just advanced */
        while (index[axis] == 0) axis--;
        repeat(stream, ']', rank - 1 - axis);
        write_separator(stream, axis, rank);
        if (is_elided(self, axis) && index[axis] == self->options.edge) {
            fputs("...", stream);
            write_separator(stream, axis, rank);
        }
        repeat(stream, '[', rank - 1 - axis);
        fprintf(stream, "%*s", width, format_element(self, i).text);
    }
    repeat(stream, ']', rank);
}

static bool take_options(tg_print_options *chosen, const tg_print_options *given) {
    if (tg_take_options("format", chosen, given) != TG_OK) return false;
    if (chosen->digits >= 1 && chosen->digits <= 17 && chosen->edge >= 1) return true;
    tg_raise(TG_ERROR_ARGUMENT,
             "format: the digits must be 1 to 17 and the edge 1 or more, not %d and %" PRId64,
             chosen->digits, chosen->edge);
    return false;
}

const char *tg_format(tg_tensor *tensor, const tg_print_options *options) {
    excerpt self = {.options = tg_print_defaults()};
    if (!tg_usable("format", tensor) || !take_options(&self.options, options)) return "";
    self.type = *tg_type_of(tensor);
    choose_shown(&self);
    const char *text = "";
    tg_writer writer;
    if (read_shown(&self, tensor) && tg_writer_open(&writer)) {
        tg_write_type(writer.stream, &self.type);
        fputc(self.type.shape.rank > 1 && self.count > 0 ? '\n' : ' ', writer.stream);
        if (self.count > 0)
            write_nested(writer.stream, &self);
        else
            fputs("[]", writer.stream);
        text = tg_writer_close(&writer);
    }
    free(self.elements);
    return text;
}

tg_status tg_print(FILE *stream, tg_tensor *tensor) {
    if (!stream) return tg_raise(TG_ERROR_ARGUMENT, "print: the stream is NULL");
    tg_scope scope = tg_scope_begin();
    const char *text = tg_format(tensor, NULL);
    if (tg_error() == TG_OK && fprintf(stream, "%s\n", text) < 0)
        tg_raise(TG_ERROR_IO, "print: cannot write: %s", strerror(errno));
    return tg_scope_pass(scope);
}
