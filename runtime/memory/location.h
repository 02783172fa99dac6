/* Which ranks have a buffer's content. Every rank works this out alike, without being told. */
#ifndef TG_RUNTIME_MEMORY_LOCATION_H
#define TG_RUNTIME_MEMORY_LOCATION_H

#include "runtime/base/bits.h"

typedef struct {
    bool is_given;     /* the program gave it to every rank, so `holders` does not matter */
    int writer;        /* the rank that sends it to others, and saves it */
    int64_t bytes;     /* of the content, which may not fill the buffer */
    uint64_t identity; /* a hash or a number, by which ranks check that they mean the same */
    uint64_t *holders; /* a set of ranks, in tg_holder_words words that the location's owner has */
} tg_location;

size_t tg_holder_words(void);

static inline bool tg_is_held_by(const tg_location *location, int rank) {
    return location->is_given || tg_has_bit(location->holders, rank);
}

/* Notes that the program has given every rank a content of so many bytes. */
void tg_locate_everywhere(tg_location *location, int64_t bytes);

/* Notes that this rank has written the content, and so is the only one to hold it. */
void tg_locate_at_writer(tg_location *location, int rank);

/* `to` keeps its own words for the holders. */
void tg_copy_location(tg_location *to, const tg_location *from);

#endif
