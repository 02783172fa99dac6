/* Ids are small. So when wide tokens are read as narrow ones, they come in pairs of which the
 * second is 0 or close to it, and the first is not. Among tokens that really are narrow, such pairs
 * are about as common as those that are the other way round. */
#include "io/bare_tokens.h"

#include <string.h>

enum { WINDOWS = 4, WINDOW_SIZE = 4096, WIDEST = 8 };

typedef struct {
    size_t unequal; /* pairs; two equal halves, as in padding, show nothing */
    size_t wide, reversed;
} pair_counts;

/* Whether these are likely to be the halves of an id below 2^20, or of a small negative one. */
static bool are_halves(uint32_t low, uint32_t high, size_t half_size) {
    enum { LARGEST_HIGH_HALF = 15 };
    return high == 0 || high == (half_size == 2 ? UINT16_MAX : UINT32_MAX) ||
           (high <= LARGEST_HIGH_HALF && low > UINT8_MAX);
}

static void count_in(const unsigned char *bytes, size_t size, size_t half_size,
                     pair_counts *counts) {
    for (size_t at = 0; at + 2 * half_size <= size; at += 2 * half_size) {
        uint32_t first = 0, second = 0;
        memcpy(&first, bytes + at, half_size);
        memcpy(&second, bytes + at + half_size, half_size);
        if (first == second) continue;
        counts->unequal++;
        counts->wide += are_halves(first, second, half_size);
        counts->reversed += are_halves(second, first, half_size);
    }
}

static pair_counts count_pairs(tg_bytes file, size_t half_size) {
    pair_counts counts = {0};
    if (file.size <= (size_t)WINDOWS * WINDOW_SIZE) {
        count_in(file.data, file.size, half_size, &counts);
        return counts;
    }
    size_t stride = (file.size - WINDOW_SIZE) / (WINDOWS - 1) / WIDEST * WIDEST;
    for (size_t i = 0; i < WINDOWS; i++)
        count_in(file.data + i * stride, WINDOW_SIZE, half_size, &counts);
    return counts;
}

static bool are_surely_wide(pair_counts counts) {
    enum { FEWEST_PAIRS = 16 };
    return counts.unequal >= FEWEST_PAIRS && 10 * counts.wide >= 9 * counts.unequal;
}

/* Pairs that are mostly reversed are those of wide tokens that are big-endian, or that follow a
 * header of two bytes. */
static bool are_doubtful(pair_counts counts) {
    enum { FEWEST_PAIRS = 6 };
    size_t more = counts.wide > counts.reversed ? counts.wide : counts.reversed;
    size_t fewer = counts.wide + counts.reversed - more;
    return more >= FEWEST_PAIRS && 2 * more > counts.unequal && more > 8 * fewer;
}

tg_status tg_find_token_size(tg_bytes file, size_t *token_size) {
    size_t size = 2;
    for (; size < WIDEST; size *= 2) {
        pair_counts counts = count_pairs(file, size);
        if (are_surely_wide(counts)) continue;
        if (!are_doubtful(counts)) break;
        return tg_raise(TG_ERROR_FORMAT,
                        "this token file has no header, and its tokens may have %zu bits or may be "
                        "wider integers; save them as .npy, which states their type",
                        8 * size);
    }
    *token_size = size;
    if (file.size % size == 0) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT,
                    "this token file has no header and seems to hold tokens of %zu bits, but its "
                    "size, %zu, is %s; it may be truncated",
                    8 * size, file.size, size == 2 ? "odd" : "no multiple of theirs");
}
