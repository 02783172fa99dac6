/* A record is its length in 8 bytes, a checksum of those, the message, and a checksum of that. The
 * fields' numbers are those of TensorBoard's event.proto and summary.proto. */
#include "train/run/event_records.h"

#include <string.h>

enum { EVENT_WALL_TIME = 1, EVENT_STEP, EVENT_FILE_VERSION, EVENT_SUMMARY = 5, EVENT_SESSION = 7 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_NUMBER };
enum { SESSION_STATUS = 1, SESSION_STARTS = 1 };

typedef enum { VARINT = 0, FIXED_64 = 1, WITH_LENGTH = 2, FIXED_32 = 5 } wire_type;

/* CRC-32C, which has another polynomial than zlib's CRC-32. The format then rotates it and adds a
 * constant, so that data which holds checksums of its own is still checked well. */
static uint32_t masked_checksum(const unsigned char *bytes, size_t size) {
    static _Thread_local uint32_t table[256];
    if (!table[1])
        for (uint32_t byte = 0; byte < 256; byte++) {
            table[byte] = byte;
            for (int bit = 0; bit < 8; bit++)
                table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0x82F63B78 : 0);
        }
    uint32_t sum = UINT32_MAX;
    for (size_t i = 0; i < size; i++) sum = sum >> 8 ^ table[(sum ^ bytes[i]) & 0xFF];
    sum = ~sum;
    return (sum >> 15 | sum << 17) + 0xA282EAD8;
}

/* Numbers are stored little-endian, as on every processor that tilegrad runs on. */
static void put_bytes(tg_event_records *out, const void *bytes, size_t size) {
    memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static void put_varint(tg_event_records *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7) out->bytes[out->size++] = (unsigned char)(number | 0x80);
    out->bytes[out->size++] = (unsigned char)number;
}

static void put_key(tg_event_records *out, int field, wire_type type) {
    put_varint(out, (uint64_t)field << 3 | type);
}

/* Begins a text or a message within another, whose `size` bytes must follow. */
static void put_length(tg_event_records *out, int field, size_t size) {
    put_key(out, field, WITH_LENGTH);
    put_varint(out, size);
}

static void put_text(tg_event_records *out, int field, const char *text) {
    put_length(out, field, strlen(text));
    put_bytes(out, text, strlen(text));
}

enum { FRAME_SIZE = sizeof(uint64_t) + sizeof(uint32_t) };

/* Leaves room for the length and its checksum, and returns where the message starts. */
static size_t begin_event(tg_event_records *out, double time) {
    size_t start = out->size += FRAME_SIZE;
    put_key(out, EVENT_WALL_TIME, FIXED_64);
    put_bytes(out, &time, sizeof time);
    return start;
}

static void end_event(tg_event_records *out, size_t start) {
    uint64_t length = out->size - start;
    unsigned char *frame = out->bytes + start - FRAME_SIZE;
    memcpy(frame, &length, sizeof length);
    uint32_t checksum = masked_checksum(frame, sizeof length);
    memcpy(frame + sizeof length, &checksum, sizeof checksum);
    checksum = masked_checksum(out->bytes + start, length);
    put_bytes(out, &checksum, sizeof checksum);
}

void tg_encode_event_header(double time, tg_event_records *records) {
    records->size = 0;
    size_t start = begin_event(records, time);
    put_text(records, EVENT_FILE_VERSION, "brain.Event:2");
    end_event(records, start);

    start = begin_event(records, time);
    put_length(records, EVENT_SESSION, 2);
    put_key(records, SESSION_STATUS, VARINT);
    put_varint(records, SESSION_STARTS);
    end_event(records, start);
}

/* The tag with its key and length, and the number with its key. */
static size_t size_of_value(const tg_event_scalar *scalar) {
    return 2 + strlen(scalar->tag) + 1 + sizeof scalar->value;
}

void tg_encode_scalar_event(double time, int64_t step, const tg_event_scalar *scalars, size_t count,
                            tg_event_records *records) {
    records->size = 0;
    size_t start = begin_event(records, time), summary_size = 0;
    put_key(records, EVENT_STEP, VARINT);
    put_varint(records, (uint64_t)step);
    for (size_t i = 0; i < count; i++) summary_size += 2 + size_of_value(&scalars[i]);
    put_length(records, EVENT_SUMMARY, summary_size);
    for (size_t i = 0; i < count; i++) {
        put_length(records, SUMMARY_VALUE, size_of_value(&scalars[i]));
        put_text(records, VALUE_TAG, scalars[i].tag);
        put_key(records, VALUE_NUMBER, FIXED_32);
        put_bytes(records, &scalars[i].value, sizeof scalars[i].value);
    }
    end_event(records, start);
}
