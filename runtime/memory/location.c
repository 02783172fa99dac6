#include "runtime/memory/location.h"

#include "runtime/platform/this_machine.h"

#include <string.h>

size_t tg_holder_words(void) {
    return tg_words_for_bits(tg_ranks_of_machine(tg_this_machine()));
}

void tg_locate_everywhere(tg_location *location, int64_t bytes) {
    *location = (tg_location){.is_given = true, .bytes = bytes, .holders = location->holders};
    memset(location->holders, 0, tg_holder_words() * sizeof *location->holders);
}

void tg_locate_at_writer(tg_location *location, int rank) {
    location->is_given = false;
    location->writer = rank;
    memset(location->holders, 0, tg_holder_words() * sizeof *location->holders);
    tg_set_bit(location->holders, rank);
}

void tg_copy_location(tg_location *to, const tg_location *from) {
    uint64_t *holders = to->holders;
    *to = *from;
    to->holders = memcpy(holders, from->holders, tg_holder_words() * sizeof *holders);
}
