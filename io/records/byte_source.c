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
    tg_byte_source *source = tg_zeroed(1, sizeof *source);
    if (source && (source->path = tg_text("%s", path)) &&
        (source->unpacker = tg_open_unpacker(path)))
        return source;
    tg_close_byte_source(source);
    return NULL;
}

void tg_close_byte_source(tg_byte_source *source) {
    if (!source) return;
    tg_text_decoder_free(&source->decoder);
    tg_close_unpacker(source->unpacker);
    free(source->path);
    free(source);
}

/* Damage to compressed data often gives garbage long before a checksum shows it, and advice on
 * encodings or quotes would then mislead. So this unpacks some more, to see whether it meets a
 * fault. */
static void look_for_damage(tg_byte_source *source) {
    enum { MOST_PARTS = (64 << 20) / PART_SIZE };
    for (int i = 0; i < MOST_PARTS; i++)
        if (tg_unpack(source->unpacker, source->part, PART_SIZE) < PART_SIZE) break;
}

static void raise_fault(tg_byte_source *source, int64_t line) {
    const tg_unpacking_fault *fault = tg_unpacker_fault(source->unpacker);
    source->has_failed = true;
    tg_raise(fault->status, "%s: line %" PRId64 ": %s", source->path, line, fault->cause);
}

bool tg_blame_compression(tg_byte_source *source, int64_t line) {
    look_for_damage(source);
    source->has_failed = true;
    if (tg_unpacker_fault(source->unpacker)->status == TG_OK) return false;
    raise_fault(source, line);
    return true;
}

static void decode_part(tg_byte_source *source) {
    const tg_unpacking_fault *fault = tg_unpacker_fault(source->unpacker);
    size_t count =
        tg_unpack(source->unpacker, source->part + source->held, PART_SIZE - source->held);
    tg_bytes part = {source->part, source->held + count};
    source->has_ended = part.size < PART_SIZE;
    source->used = 0;
    tg_scope scope = tg_scope_begin();
    if (tg_decode_text(&source->decoder, &part, source->has_ended, source->text, &source->size) !=
        TG_OK)
        look_for_damage(source);
    memmove(source->part, part.data, source->held = part.size);
    if (fault->status == TG_OK) {
        source->has_failed = tg_scope_pass_in(scope, source->path) != TG_OK;
        return;
    }
    tg_scope_end(scope);
    raise_fault(source, source->decoder.line_ends + 1);
}

size_t tg_read_source(tg_byte_source *source, char *bytes, size_t room) {
    size_t count = 0;
    while (count < room && !source->has_failed) {
        if (source->used == source->size) {
            if (source->has_ended) break;
            decode_part(source);
            continue;
        }
        size_t left = source->size - source->used,
               taken = left < room - count ? left : room - count;
        memcpy(bytes + count, source->text + source->used, taken);
        source->used += taken;
        count += taken;
    }
    return count;
}

bool tg_source_has_failed(const tg_byte_source *source) {
    return source->has_failed;
}

int64_t tg_source_position(const tg_byte_source *source) {
    return tg_unpacker_position(source->unpacker);
}

int64_t tg_source_size(const tg_byte_source *source) {
    return tg_unpacker_size(source->unpacker);
}
