/* Many formats are recognized only to refuse them with advice. Read as text or as bare tokens, they
 * would train a model on garbage without any error. */
#include "io/data_format.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "io/megatron.h"
#include "io/records/unpacker.h"
#include "io/support.h"
#include "io/text.h"

enum { HEAD_SIZE = 8192 };

static const char extract[] = "save it as JSON Lines, Parquet or plain text",
                  unpack[] = "unpack it first", elsewhere[] = "keep it apart from the data";

static const struct {
    const char *name, *advice;
} formats[] = {
    [TG_DATA_TEXT] = {"text", NULL},
    [TG_DATA_TOKENS] = {"tokens", NULL},
    [TG_DATA_JSON] = {"JSON or JSON Lines", NULL},
    [TG_DATA_TABLE] = {"a table (CSV or TSV)", extract},
    [TG_DATA_PARQUET] = {"Parquet", NULL},
    [TG_DATA_ARROW] = {"an Arrow file", extract},
    [TG_DATA_HDF5] = {"an HDF5 file", "save its tokens as .npy"},
    [TG_DATA_GZIP] = {"a binary file compressed with gzip", unpack},
    [TG_DATA_ZSTD] = {"a binary file compressed with zstd", unpack},
    [TG_DATA_XZ] = {"compressed with xz", unpack},
    [TG_DATA_BZIP2] = {"compressed with bzip2", unpack},
    [TG_DATA_LZ4] = {"compressed with lz4", unpack},
    [TG_DATA_ZIP] = {"a zip archive, such as .npz or a file of PyTorch's", unpack},
    [TG_DATA_TAR] = {"a tar archive", unpack},
    [TG_DATA_PDF] = {"a PDF file", extract},
    [TG_DATA_PICKLE] = {"a Python pickle", "save its tokens as .npy"},
    [TG_DATA_WEIGHTS] = {"a safetensors file", elsewhere},
    [TG_DATA_TRACE] = {"a trace", elsewhere},
    [TG_DATA_MEGATRON_INDEX] = {"an index of a Megatron data set",
                                "its tokens are in the .bin file of the same name"},
    [TG_DATA_MEGATRON_ORDER] = {"Megatron's order of samples", "name the data set's .bin file"},
};

/* Each magic number is long enough that a file of bare tokens is unlikely to have it by chance. */
#define MAGIC(offset, bytes, format)                                                               \
    { offset, bytes, sizeof(bytes) - 1, format }
static const struct {
    size_t offset;
    const char *bytes;
    size_t size;
    tg_data_format format;
} magics[] = {
    MAGIC(0, "\x93NUMPY", TG_DATA_TOKENS),
    MAGIC(0, "PAR1\x15", TG_DATA_PARQUET),
    MAGIC(0, "ARROW1\0", TG_DATA_ARROW),
    MAGIC(0, "\x89HDF\r\n", TG_DATA_HDF5),
    MAGIC(0, "\3757zXZ\0", TG_DATA_XZ),
    MAGIC(4, "1AY&SY", TG_DATA_BZIP2),
    MAGIC(0, "\x04\x22\x4d\x18", TG_DATA_LZ4),
    MAGIC(0, "PK\3\4", TG_DATA_ZIP),
    MAGIC(257, "ustar\0", TG_DATA_TAR),
    MAGIC(257, "ustar  \0", TG_DATA_TAR),
    MAGIC(0, "%PDF-", TG_DATA_PDF),
    MAGIC(4, "\0\0\0\0{\"", TG_DATA_WEIGHTS),
    MAGIC(0, "{\"otherData\":{\"format\":\"tilegrad", TG_DATA_TRACE),
    MAGIC(0, "MMIDIDX\0", TG_DATA_MEGATRON_INDEX),
    MAGIC(0, "TNTIDX\0\0", TG_DATA_MEGATRON_INDEX),
};

/* Megatron keeps its order of samples in plain .npy files of integers. */
static const char *const megatron_orders[] = {"*_indexmap_*.npy", "*-document_index.npy",
                                              "*-sample_index.npy", "*-shuffle_index.npy"};

static const struct {
    const char *extension;
    tg_data_format format;
} extensions[] = {
    {".bin", TG_DATA_TOKENS}, {".npy", TG_DATA_TOKENS},      {".json", TG_DATA_JSON},
    {".jsonl", TG_DATA_JSON}, {".ndjson", TG_DATA_JSON},     {".csv", TG_DATA_TABLE},
    {".tsv", TG_DATA_TABLE},  {".parquet", TG_DATA_PARQUET}, {".arrow", TG_DATA_ARROW},
    {".pkl", TG_DATA_PICKLE}, {".pickle", TG_DATA_PICKLE},
};

static const char *past_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

/* Whether the text starts as a JSON object does. That has to be enough, since the first record may
 * be longer than the part of the file that was read. */
static bool starts_with_key(const char *text) {
    if (*text == '[') text = past_spaces(text + 1);
    if (*text != '{' || *(text = past_spaces(text + 1)) != '"') return false;
    text += 1 + strcspn(text + 1, "\"\n");
    return *text == '"' && *past_spaces(text + 1) == ':';
}

/* Prose may start with a JSON value too, but does not go on with another. */
static bool is_json(const char *text) {
    text = past_spaces(text);
    if (*text != '{' && *text != '[') return false;
    json_error_t end;
    json_t *first = json_loads(text, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end);
    if (!first) return starts_with_key(text);
    json_decref(first);
    const char *rest = past_spaces(text + end.position);
    return !*rest || *rest == *text || *rest == ',';
}

/* Without its byte-order mark and zero bytes, the ASCII of any Unicode encoding reads alike. */
static bool holds_json(tg_bytes head) {
    char text[HEAD_SIZE + 1];
    size_t at = 0, size = 0;
    while (at < head.size && at < 4 && strchr("\xef\xbb\xbf\xfe\xff", head.data[at])) at++;
    bool is_wide = at > 0 && memchr(head.data, 0xfe, at);
    for (; at < head.size; at++)
        if (head.data[at] || !is_wide) text[size++] = (char)head.data[at];
    text[size] = '\0';
    return is_json(text);
}

/* Tells text from bare uint16 tokens. Among even a few real tokens there is a small one, whose high
 * byte is a control character. */
static bool holds_text(tg_bytes head) {
    enum { FEWEST_BYTES = 32, LONGEST_CHARACTER = 4 };
    for (size_t at = 0; at < head.size; at++)
        if (head.data[at] < ' ' && !isspace(head.data[at])) return false;
    return head.size >= FEWEST_BYTES &&
           tg_utf8_valid_size((const char *)head.data, head.size) + LONGEST_CHARACTER > head.size;
}

static tg_data_format format_by_name(const char *path) {
    for (size_t i = 0; i < TG_LENGTH(extensions); i++)
        if (tg_has_extension(path, extensions[i].extension)) return extensions[i].format;
    return TG_DATA_TEXT;
}

static tg_data_format format_of(const char *path, tg_bytes head) {
    for (size_t i = 0; i < TG_LENGTH(megatron_orders); i++)
        if (fnmatch(megatron_orders[i], basename(path), 0) == 0) return TG_DATA_MEGATRON_ORDER;
    for (size_t i = 0; i < TG_LENGTH(magics); i++)
        if (head.size >= magics[i].offset + magics[i].size &&
            memcmp(head.data + magics[i].offset, magics[i].bytes, magics[i].size) == 0)
            return magics[i].format;
    tg_data_format named = format_by_name(path);
    if (named != TG_DATA_TEXT && named != TG_DATA_TOKENS) return named;
    if (tg_is_lfs_pointer(head)) return named; /* whose reader says so */
    if (holds_json(head)) return TG_DATA_JSON;
    return holds_text(head) ? TG_DATA_TEXT : named;
}

char *tg_unpacked_name(const char *path) {
    static const char *const endings[] = {".gz", ".gzip", ".zst", ".zstd"};
    char *name = tg_text("%s", path);
    for (size_t i = 0; name && i < TG_LENGTH(endings); i++)
        if (tg_has_extension(path, endings[i])) *strrchr(name, '.') = '\0';
    return name;
}

/* Damage is not reported here but by the file's reader, since the file may not be used at all. */
static tg_status recognize_content(const char *path, tg_bytes head, tg_data_format *format) {
    tg_compression compression = tg_compression_of(head);
    tg_unpacker *unpacker = compression ? tg_open_unpacker(path) : NULL;
    if (compression && !unpacker) return tg_error();
    unsigned char content[HEAD_SIZE];
    if (unpacker) head = (tg_bytes){content, tg_unpack(unpacker, content, sizeof content)};
    tg_close_unpacker(unpacker);
    /* A browser may have unpacked a download and kept its name. */
    char *name = tg_unpacked_name(path);
    if (!name) return TG_ERROR_MEMORY;
    *format = format_of(name, head);
    free(name);
    /* Tokens and Parquet are read at any place, which a compressed stream does not allow. */
    if (compression && (*format == TG_DATA_TOKENS || *format == TG_DATA_PARQUET))
        *format = compression == TG_GZIP ? TG_DATA_GZIP : TG_DATA_ZSTD;
    return TG_OK;
}

static tg_status read_facts(int descriptor, const char *path, tg_data_facts *facts) {
    struct stat file;
    if (fstat(descriptor, &file) != 0) return tg_raise_errno("read", path);
    if (!S_ISREG(file.st_mode))
        return tg_raise(TG_ERROR_IO, "cannot read %s: it is not a regular file", path);
    unsigned char head[HEAD_SIZE];
    ssize_t size = read(descriptor, head, sizeof head);
    if (size < 0) return tg_raise_errno("read", path);
    facts->size = file.st_size;
    facts->head_checksum = (uint32_t)crc32_z(0, head, (size_t)size);
    /* Megatron's tokens may be single bytes, and so look like anything. */
    char *index = tg_megatron_index_of(path);
    bool has_index = index;
    free(index);
    facts->format = TG_DATA_TOKENS;
    return has_index ? TG_OK
                     : recognize_content(path, (tg_bytes){head, (size_t)size}, &facts->format);
}

tg_status tg_recognize_data(const char *path, tg_data_facts *facts) {
    *facts = (tg_data_facts){0};
    /* Without O_NONBLOCK, a pipe that nobody writes would hang here. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return tg_raise_errno("read", path);
    tg_status status = read_facts(descriptor, path, facts);
    close(descriptor);
    return status;
}

const char *tg_data_format_name(tg_data_format format) {
    return formats[format].name;
}

tg_status tg_check_data_format(const char *path, tg_data_format format) {
    if (!formats[format].advice) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "%s is %s, which is not read as data; %s", path,
                    formats[format].name, formats[format].advice);
}
