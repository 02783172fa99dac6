/* The first source takes evenly spaced turns, as a line is drawn on a grid. The second does the
 * same among the turns that are left, and so on. The arithmetic is in integers, so every machine
 * agrees. */
#include "train/data/mixing.h"

enum { SHARE_BITS = 52 };

/* How many of the first `count` turns fall to a share, which is in units of 2^-SHARE_BITS. */
static int64_t turns_within(int64_t count, uint64_t share) {
    __extension__ typedef unsigned __int128 wide;
    return (int64_t)(((wide)count * share + ((wide)1 << (SHARE_BITS - 1))) >> SHARE_BITS);
}

tg_turn tg_turn_at(const tg_mix *mix, int64_t position) {
    double rest[TG_MOST_SOURCES + 1];
    rest[mix->count] = 0;
    for (int i = mix->count; i-- > 0;) rest[i] = rest[i + 1] + mix->weights[i];
    for (int source = 0;; source++) {
        uint64_t share = (uint64_t)(mix->weights[source] / rest[source] * 0x1p52);
        int64_t earlier = turns_within(position, share);
        if (turns_within(position + 1, share) > earlier) return (tg_turn){source, earlier};
        position -= earlier;
    }
}
