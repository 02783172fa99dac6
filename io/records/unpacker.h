/* The bytes of a file from its start, unpacked if it is compressed with gzip or zstd. */
#ifndef TG_IO_RECORDS_UNPACKER_H
#define TG_IO_RECORDS_UNPACKER_H

#include "io/file.h"

/* At any point, a compressed file may have expanded to TG_MAX_EXPANSION times what has been read of
 * it, and TG_EXPANSION_ALLOWANCE_MIB more. Real text expands 3 to 20 times. */
enum { TG_MAX_EXPANSION = 200, TG_EXPANSION_ALLOWANCE_MIB = 16 };

bool tg_expands_too_far(int64_t packed_size, int64_t unpacked_size);

typedef enum { TG_NOT_COMPRESSED, TG_GZIP, TG_ZSTD } tg_compression;

/* Goes by the first four bytes of a file. */
tg_compression tg_compression_of(tg_bytes head);

typedef struct tg_unpacker tg_unpacker;

/* NULL on an error, which names the path. */
tg_unpacker *tg_open_unpacker(const char *path);
void tg_close_unpacker(tg_unpacker *unpacker);

/* Returns how many bytes it has given. That is less than `room` only at the end, or at a fault. It
 * raises no error, because only the caller can tell on which line the fault lies. */
size_t tg_unpack(tg_unpacker *unpacker, void *bytes, size_t room);

typedef struct {
    tg_status status; /* TG_OK if there is no fault */
    char cause[200];
} tg_unpacking_fault;

const tg_unpacking_fault *tg_unpacker_fault(const tg_unpacker *unpacker);

/* The size of the file as it is stored, and how much of that has been used. */
int64_t tg_unpacker_size(const tg_unpacker *unpacker);
int64_t tg_unpacker_position(const tg_unpacker *unpacker);

#endif
