/* Reading a user's einsum text, and the shapes that follow from it. */
#include "ops/compose.h"
#include "ops/custom/custom.h"

#include <inttypes.h>
#include <string.h>

enum { UNKNOWN = -1 };

static bool is_small(char letter) {
    return letter >= 'a' && letter <= 'z';
}

static bool is_letter(char letter) {
    return is_small(letter) || (letter >= 'A' && letter <= 'Z');
}

int tg_term_dimension(const tg_term *term, int rank, char letter) {
    const char *found = memchr(term->letters, letter, (size_t)term->length);
    return found ? rank - term->length + (int)(found - term->letters) : TG_WHOLE;
}

static bool has_letter(const tg_term *term, char letter) {
    return tg_term_dimension(term, term->length, letter) != TG_WHOLE;
}

/* Reads terms up to `end`, and adds no more than `most`. */
static const char *parse_side(const char *text, const char *end, int most, tg_terms *terms) {
    for (;; text++) {
        if (most-- == 0) return "there are too many terms";
        tg_term *term = &terms->terms[terms->count++];
        *term = (tg_term){.has_star = *text == '*', .letters = text + (*text == '*')};
        for (text = term->letters; is_letter(*text); text++, term->length++)
            if (has_letter(term, *text)) return "a term has a letter twice";
        if (term->length > TG_MAX_RANK) return "a term has more letters than a tensor has axes";
        if (text == end) return NULL;
        if (*text != ',') return "a term may hold only letters, after at most one '*'";
    }
}

const char *tg_parse_terms(const char *axes, tg_terms *terms) {
    terms->input_count = terms->count = 0;
    const char *arrow = strstr(axes, "->");
    if (!arrow) return "there is no \"->\"";
    const char *flaw = parse_side(axes, arrow, TG_MAX_INPUTS, terms);
    terms->input_count = terms->count;
    return flaw ? flaw : parse_side(arrow + 2, strchr(arrow, '\0'), TG_MAX_OUTPUTS, terms);
}

bool tg_is_summed(const tg_terms *terms, int result) {
    const tg_term *own = &terms->terms[terms->input_count + result];
    for (const tg_term *term = terms->terms; term < terms->terms + terms->count; term++) {
        if (term->has_star && !own->has_star) return true;
        for (int l = 0; l < term->length; l++)
            if (is_small(term->letters[l]) && !has_letter(own, term->letters[l])) return true;
    }
    return false;
}

typedef struct {
    const tg_custom_op *op;
    int64_t of_letter['z' + 1];
    tg_shape leading; /* its rank is UNKNOWN until an input with a '*' has been met */
    int new_letters;
} extents;

static bool take_input(extents *known, const tg_term *term, int index, const tg_tensor *input) {
    const tg_custom_op *op = known->op;
    if (tg_dtype_of(input) != op->input_dtypes[index])
        return TG_REFUSE(TG_ERROR_TYPE, "%s: input %d is %s %s, where the op takes %s", op->name,
                         index, tg_dtype_name(tg_dtype_of(input)), TG_SHAPE_TEXT(input),
                         tg_dtype_name(op->input_dtypes[index]));
    tg_shape leading = tg_shape_of(input);
    leading.rank -= term->length;
    if (leading.rank < 0 || (leading.rank > 0 && !term->has_star))
        return TG_REFUSE(TG_ERROR_SHAPE,
                         "%s: input %d has the shape %s, whose rank is not \"%s\"'s", op->name,
                         index, TG_SHAPE_TEXT(input), op->axes);
    if (term->has_star && known->leading.rank == UNKNOWN) known->leading = leading;
    if (term->has_star && !tg_shape_equal(known->leading, leading))
        return TG_REFUSE(TG_ERROR_SHAPE, "%s: input %d has the shape %s, but '*' is %s in \"%s\"",
                         op->name, index, TG_SHAPE_TEXT(input),
                         tg_format_shape(known->leading).text, op->axes);
    for (int l = 0; l < term->length; l++) {
        int64_t *extent = &known->of_letter[(int)term->letters[l]];
        if (*extent == UNKNOWN) *extent = leading.dims[leading.rank + l];
        if (*extent != leading.dims[leading.rank + l])
            return TG_REFUSE(
                TG_ERROR_SHAPE, "%s: input %d has the shape %s, but '%c' is %" PRId64 " in \"%s\"",
                op->name, index, TG_SHAPE_TEXT(input), term->letters[l], *extent, op->axes);
    }
    return true;
}

static bool shape_result(extents *known, const tg_term *term, tg_shape *shape) {
    const tg_custom_op *op = known->op;
    if (term->has_star && known->leading.rank == UNKNOWN)
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: no input has the '*' of \"%s\"", op->name,
                         op->axes);
    *shape = term->has_star ? known->leading : TG_SCALAR;
    if (!tg_check_rank(op->name, shape->rank + term->length)) return false;
    for (int l = 0; l < term->length; l++) {
        int64_t *extent = &known->of_letter[(int)term->letters[l]];
        if (*extent == UNKNOWN && known->new_letters == op->new_extents.rank)
            return TG_REFUSE(TG_ERROR_ARGUMENT,
                             "%s: no input has the '%c' of \"%s\"; give it in new_extents",
                             op->name, term->letters[l], op->axes);
        if (*extent == UNKNOWN) *extent = op->new_extents.dims[known->new_letters++];
        shape->dims[shape->rank++] = *extent;
    }
    return true;
}

static bool check_counts(const extents *known) {
    const tg_custom_op *op = known->op;
    int axes = known->leading.rank == UNKNOWN ? 0 : known->leading.rank;
    for (int letter = 'a'; letter <= 'z'; letter++) axes += known->of_letter[letter] != UNKNOWN;
    if (axes > TG_MAX_AXES)
        return TG_REFUSE(TG_ERROR_SHAPE, "%s: \"%s\" has %d axes to cut here, and the most is %d",
                         op->name, op->axes, axes, TG_MAX_AXES);
    return known->new_letters == op->new_extents.rank ||
           TG_REFUSE(TG_ERROR_ARGUMENT, "%s: new_extents is %s, but \"%s\" has %d new letters",
                     op->name, tg_format_shape(op->new_extents).text, op->axes, known->new_letters);
}

bool tg_infer_custom_shapes(const tg_custom_op *op, const tg_terms *terms, tg_tensor *const *inputs,
                            tg_type *results) {
    extents known = {.op = op, .leading.rank = UNKNOWN};
    for (int letter = 0; letter <= 'z'; letter++) known.of_letter[letter] = UNKNOWN;
    if (!tg_check_rank(op->name, op->new_extents.rank)) return false;
    for (int i = 0; i < terms->input_count; i++)
        if (!tg_usable(op->name, inputs[i]) || !take_input(&known, &terms->terms[i], i, inputs[i]))
            return false;
    for (int o = 0; o < terms->count - terms->input_count; o++) {
        tg_dtype dtype = results[o].dtype = op->result_dtypes[o];
        if (!shape_result(&known, &terms->terms[terms->input_count + o], &results[o].shape))
            return false;
        if (tg_is_summed(terms, o) && dtype != tg_wide_dtype(dtype))
            return TG_REFUSE(TG_ERROR_TYPE,
                             "%s: result %d of \"%s\" is a sum, which cannot be %s; a capital "
                             "letter keeps an axis whole",
                             op->name, o, op->axes, tg_dtype_name(dtype));
    }
    return check_counts(&known);
}
