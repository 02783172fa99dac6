/* The file is read and not mapped, so that its pages do not count as the process's memory. */
#include "io/records/unpacker.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "io/support.h"

/* The largest window is that of `zstd --long=31`, with which some large corpora are published. */
enum { INPUT_SIZE = 1 << 16, GZIP_WINDOW_BITS = 16 + MAX_WBITS, LARGEST_ZSTD_WINDOW_BITS = 31 };

struct tg_unpacker {
    FILE *file;
    struct stat state; /* of the file when it was opened */
    tg_compression compression;
    z_stream gzip;
    ZSTD_DStream *zstd;
    bool is_in_frame; /* within a member of gzip or a frame of zstd, where the file may not end */
    int64_t read, given;
    tg_unpacking_fault fault;
    tg_bytes unused; /* of `input` */
    unsigned char input[INPUT_SIZE];
};

tg_compression tg_compression_of(tg_bytes head) {
    enum { RESERVED_GZIP_FLAGS = 0xe0, SKIPPABLE_FRAME = 0x184d2a50, KINDS_OF_SKIPPABLE = 16 };
    uint32_t magic;
    if (head.size < sizeof magic) return TG_NOT_COMPRESSED;
    if (memcmp(head.data, "\x1f\x8b\x08", 3) == 0 && !(head.data[3] & RESERVED_GZIP_FLAGS))
        return TG_GZIP;
    memcpy(&magic, head.data, sizeof magic);
    /* pzstd starts its files with a skippable frame. */
    bool is_zstd = magic == ZSTD_MAGICNUMBER || magic - SKIPPABLE_FRAME < KINDS_OF_SKIPPABLE;
    return is_zstd ? TG_ZSTD : TG_NOT_COMPRESSED;
}

__attribute__((format(printf, 3, 4))) static void fail(tg_unpacker *unpacker, tg_status status,
                                                       const char *format, ...) {
    if (unpacker->fault.status != TG_OK) return;
    unpacker->fault.status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(unpacker->fault.cause, sizeof unpacker->fault.cause, format, arguments);
    va_end(arguments);
}

static bool has_changed(const tg_unpacker *unpacker) {
    struct stat now;
    return fstat(fileno(unpacker->file), &now) == 0 &&
           (now.st_size != unpacker->state.st_size ||
            memcmp(&now.st_mtim, &unpacker->state.st_mtim, sizeof now.st_mtim) != 0);
}

static void read_input(tg_unpacker *unpacker) {
    unpacker->unused =
        (tg_bytes){unpacker->input, fread(unpacker->input, 1, INPUT_SIZE, unpacker->file)};
    unpacker->read += (int64_t)unpacker->unused.size;
    if (ferror(unpacker->file)) fail(unpacker, TG_ERROR_IO, "the file cannot be read: %m");
    if (unpacker->unused.size < INPUT_SIZE && has_changed(unpacker))
        fail(unpacker, TG_ERROR_IO, "the file was changed while it was being read");
}

static void use_input(tg_unpacker *unpacker, size_t count) {
    unpacker->unused = (tg_bytes){unpacker->unused.data + count, unpacker->unused.size - count};
}

/* These three each use some of the input, and return how many bytes they have made of it. */

static size_t copy_plain(tg_unpacker *unpacker, void *bytes, size_t room) {
    size_t count = unpacker->unused.size < room ? unpacker->unused.size : room;
    memcpy(bytes, unpacker->unused.data, count);
    use_input(unpacker, count);
    return count;
}

static size_t unpack_gzip(tg_unpacker *unpacker, void *bytes, size_t room) {
    /* Zeros after a member are padding. Anything else must be another member, since to ignore it
     * could lose the rest of the data without a word. */
    while (!unpacker->is_in_frame && unpacker->unused.size > 0 && *unpacker->unused.data == 0)
        use_input(unpacker, 1);
    if (!unpacker->is_in_frame && unpacker->unused.size == 0) return 0;
    z_stream *stream = &unpacker->gzip;
    stream->next_in = unpacker->unused.data;
    stream->avail_in = (uInt)unpacker->unused.size;
    stream->next_out = bytes;
    stream->avail_out = (uInt)room;
    int result = inflate(stream, Z_NO_FLUSH);
    size_t made = room - stream->avail_out;
    use_input(unpacker, unpacker->unused.size - stream->avail_in);
    unpacker->is_in_frame = result != Z_STREAM_END;
    if (result == Z_STREAM_END) result = inflateReset(stream);
    if (result == Z_MEM_ERROR) fail(unpacker, TG_ERROR_MEMORY, "no memory for zlib");
    if (result != Z_OK && result != Z_BUF_ERROR)
        fail(unpacker, TG_ERROR_FORMAT, "the gzip data is damaged (%s)",
             stream->msg ? stream->msg : zError(result));
    return made;
}

static size_t unpack_zstd(tg_unpacker *unpacker, void *bytes, size_t room) {
    if (!unpacker->is_in_frame && unpacker->unused.size == 0) return 0;
    ZSTD_inBuffer in = {unpacker->unused.data, unpacker->unused.size, 0};
    ZSTD_outBuffer out = {bytes, room, 0};
    size_t result = ZSTD_decompressStream(unpacker->zstd, &out, &in);
    use_input(unpacker, in.pos);
    unpacker->is_in_frame = result != 0;
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        fail(unpacker, TG_ERROR_MEMORY, "no memory for zstd's window");
    if (ZSTD_isError(result))
        fail(unpacker, TG_ERROR_FORMAT, "the zstd data is damaged (%s)", ZSTD_getErrorName(result));
    return out.pos;
}

bool tg_expands_too_far(int64_t packed_size, int64_t unpacked_size) {
    return unpacked_size >
           ((int64_t)TG_EXPANSION_ALLOWANCE_MIB << 20) + TG_MAX_EXPANSION * packed_size;
}

static void check_expansion(tg_unpacker *unpacker) {
    if (tg_expands_too_far(tg_unpacker_position(unpacker), unpacker->given))
        fail(unpacker, TG_ERROR_FORMAT,
             "the file expands more than %d times, which is the limit for compressed data; if "
             "that is intended, unpack it first",
             TG_MAX_EXPANSION);
}

size_t tg_unpack(tg_unpacker *unpacker, void *bytes, size_t room) {
    static size_t (*const steps[])(tg_unpacker *, void *, size_t) = {
        [TG_NOT_COMPRESSED] = copy_plain, [TG_GZIP] = unpack_gzip, [TG_ZSTD] = unpack_zstd};
    enum { LARGEST_STEP = 1 << 20 };
    size_t count = 0;
    while (count < room && unpacker->fault.status == TG_OK) {
        if (unpacker->unused.size == 0) read_input(unpacker);
        bool is_drained = unpacker->unused.size == 0;
        size_t step = room - count < LARGEST_STEP ? room - count : LARGEST_STEP;
        size_t made = steps[unpacker->compression](unpacker, (char *)bytes + count, step);
        count += made;
        unpacker->given += (int64_t)made;
        check_expansion(unpacker);
        if (made > 0 || !is_drained) continue;
        if (unpacker->is_in_frame)
            fail(unpacker, TG_ERROR_FORMAT, "the %s data is truncated",
                 unpacker->compression == TG_GZIP ? "gzip" : "zstd");
        break;
    }
    return count;
}

static tg_status open_file(tg_unpacker *unpacker, const char *path) {
    /* Without O_NONBLOCK, a pipe that nobody writes would hang here. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return tg_raise_errno("read", path);
    if (fstat(descriptor, &unpacker->state) != 0 || !(unpacker->file = fdopen(descriptor, "r"))) {
        tg_status status = tg_raise_errno("read", path);
        close(descriptor);
        return status;
    }
    if (S_ISREG(unpacker->state.st_mode)) return TG_OK;
    return tg_raise(TG_ERROR_IO, "cannot read %s: it is not a regular file", path);
}

static tg_status start(tg_unpacker *unpacker, const char *path) {
    read_input(unpacker);
    unpacker->compression = tg_compression_of(unpacker->unused);
    if ((unpacker->compression == TG_GZIP &&
         inflateInit2(&unpacker->gzip, GZIP_WINDOW_BITS) != Z_OK) ||
        (unpacker->compression == TG_ZSTD && !(unpacker->zstd = ZSTD_createDStream())))
        return tg_raise(TG_ERROR_MEMORY, "no memory to unpack %s", path);
    if (unpacker->zstd)
        ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, LARGEST_ZSTD_WINDOW_BITS);
    return TG_OK;
}

tg_unpacker *tg_open_unpacker(const char *path) {
    tg_unpacker *unpacker = tg_zeroed(1, sizeof *unpacker);
    if (unpacker && open_file(unpacker, path) == TG_OK && start(unpacker, path) == TG_OK)
        return unpacker;
    tg_close_unpacker(unpacker);
    return NULL;
}

void tg_close_unpacker(tg_unpacker *unpacker) {
    if (!unpacker) return;
    if (unpacker->file) fclose(unpacker->file);
    if (unpacker->compression == TG_GZIP) inflateEnd(&unpacker->gzip);
    ZSTD_freeDStream(unpacker->zstd);
    free(unpacker);
}

const tg_unpacking_fault *tg_unpacker_fault(const tg_unpacker *unpacker) {
    return &unpacker->fault;
}

int64_t tg_unpacker_size(const tg_unpacker *unpacker) {
    return unpacker->state.st_size;
}

int64_t tg_unpacker_position(const tg_unpacker *unpacker) {
    return unpacker->read - (int64_t)unpacker->unused.size;
}
