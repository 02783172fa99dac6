/* Joins the unpacker to the decoder of text, and says where a fault of either lies. */
#include "io/records/byte_source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/records/unpacker.h"
#include "io/support.h"
#include "io/text.h"

enum { PART_SIZE = 1 << 16 };

struct tg_byte_source {
    char *path;
    tg_unpacker *unpacker;
    tg_text_decoder decoder;
    bool has_ended, has_failed;
    size_t held;       /* bytes of an unfinished character, at the start of `part` */
    size_t size, used; /* of `text` */
    unsigned char part[PART_SIZE];
    char text[TG_DECODED_SIZE(PART_SIZE)];
};

tg_byte_source *tg_open_text_source(const char *path) {
    tg_byte_source *self = tg_zeroed(1, sizeof *self);
    if (self && (self->path = tg_text("%s", path)) && (self->unpacker = tg_open_unpacker(path)))
        return self;
    tg_close_byte_source(self);
    return NULL;
}

void tg_close_byte_source(tg_byte_source *self) {
    if (!self) return;
    tg_text_decoder_free(&self->decoder);
    tg_close_unpacker(self->unpacker);
    free(self->path);
    free(self);
}

/* Damage to compressed data often gives garbage long before a checksum shows it, and advice on
 * encodings would then mislead. So this unpacks some more, to see whether it meets a fault. */
static void look_for_damage(tg_byte_source *self) {
    enum { MOST_PARTS = (8 << 20) / PART_SIZE };
    for (int i = 0; i < MOST_PARTS; i++)
        if (tg_unpack(self->unpacker, self->part, PART_SIZE) < PART_SIZE) break;
}

static void decode_part(tg_byte_source *self) {
    const tg_unpacking_fault *fault = tg_unpacker_fault(self->unpacker);
    size_t count = tg_unpack(self->unpacker, self->part + self->held, PART_SIZE - self->held);
    tg_bytes part = {self->part, self->held + count};
    self->has_ended = part.size < PART_SIZE;
    self->used = 0;
    tg_scope scope = tg_scope_begin();
    if (tg_decode_text(&self->decoder, &part, self->has_ended, self->text, &self->size) != TG_OK)
        look_for_damage(self);
    memmove(self->part, part.data, self->held = part.size);
    if (fault->status == TG_OK) {
        self->has_failed = tg_scope_pass_in(scope, self->path) != TG_OK;
        return;
    }
    tg_scope_end(scope);
    self->has_failed = true;
    tg_raise(fault->status, "%s: line %" PRId64 ": %s", self->path, self->decoder.line_ends + 1,
             fault->cause);
}

size_t tg_read_source(tg_byte_source *self, char *bytes, size_t room) {
    size_t count = 0;
    while (count < room && !self->has_failed) {
        if (self->used == self->size) {
            if (self->has_ended) break;
            decode_part(self);
            continue;
        }
        size_t left = self->size - self->used, taken = left < room - count ? left : room - count;
        memcpy(bytes + count, self->text + self->used, taken);
        self->used += taken;
        count += taken;
    }
    return count;
}

bool tg_source_has_failed(const tg_byte_source *self) {
    return self->has_failed;
}

int64_t tg_source_position(const tg_byte_source *self) {
    return tg_unpacker_position(self->unpacker);
}

int64_t tg_source_size(const tg_byte_source *self) {
    return tg_unpacker_size(self->unpacker);
}
