#include "train/data/tokenizing/part_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "io/mapping.h"
#include "io/support.h"

enum { ALIGNMENT = 8 };

static const char *temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static tg_status refuse_temporary_file(void) {
    return tg_raise(
        errno == ENOMEM ? TG_ERROR_MEMORY : TG_ERROR_IO,
        "cannot write tokens to a temporary file in %s: %m; TMPDIR names another folder",
        temporary_folder());
}

FILE *tg_open_temporary_file(void) {
    char *path = tg_text("%s/tilegrad-tokens-XXXXXX", temporary_folder());
    if (!path) return NULL;
    int descriptor = mkostemp(path, O_CLOEXEC);
    FILE *stream = descriptor >= 0 && unlink(path) == 0 ? fdopen(descriptor, "w+") : NULL;
    if (!stream) refuse_temporary_file();
    if (!stream && descriptor >= 0) close(descriptor);
    free(path);
    return stream;
}

tg_status tg_map_temporary_file(FILE *stream, tg_bytes *bytes) {
    tg_status status = fflush(stream) != 0 || ferror(stream)
                           ? refuse_temporary_file()
                           : tg_file_map_open(fileno(stream), "a temporary file of tokens", bytes);
    fclose(stream);
    return status;
}

static char *path_of_part(const tg_part_store *store, size_t part) {
    return tg_text("%s/%zu.tokens", store->folder, part);
}

static uint32_t checksum_of_summary(const tg_part_summary *summary) {
    return libdeflate_crc32(0, summary, offsetof(tg_part_summary, own_checksum));
}

static size_t padding_after(const tg_part_summary *summary) {
    return (ALIGNMENT - (size_t)summary->tokens * summary->token_size % ALIGNMENT) % ALIGNMENT;
}

/* False, with no error, unless the mapped file is whole and is this part's. */
static bool read_summary(tg_part_store *store, size_t part) {
    tg_mapped_part *self = &store->parts[part];
    tg_part_summary *summary = &self->summary;
    if (self->file.size < sizeof *summary) return false;
    size_t body = self->file.size - sizeof *summary;
    memcpy(summary, self->file.data + body, sizeof *summary);
    tg_file_forget(self->file);
    size_t tokens = (size_t)summary->tokens * summary->token_size + padding_after(summary);
    size_t examples = summary->kind == TG_RECORD_TEXT ? 0 : (size_t)summary->documents;
    if (summary->own_checksum != checksum_of_summary(summary) || summary->key != store->key ||
        summary->part != (int64_t)part || tokens + examples * sizeof(tg_example) != body)
        return false;
    self->examples = examples > 0 ? (const void *)(self->file.data + tokens) : NULL;
    return true;
}

void tg_unmap_part(tg_part_store *store, size_t part) {
    tg_file_unmap(&store->parts[part].file);
}

bool tg_map_part(tg_part_store *store, size_t part) {
    tg_scope scope = tg_scope_begin();
    char *path = path_of_part(store, part);
    bool is_whole =
        path && tg_file_map(path, &store->parts[part].file) == TG_OK && read_summary(store, part);
    if (!is_whole) tg_unmap_part(store, part);
    free(path);
    tg_scope_end(scope);
    return is_whole;
}

uint32_t tg_checksum_of_mapped(tg_bytes bytes) {
    enum { AT_ONCE = 1 << 20 };
    uint32_t sum = 0;
    for (size_t at = 0; at < bytes.size; at += AT_ONCE) {
        tg_bytes some = {bytes.data + at, bytes.size - at < AT_ONCE ? bytes.size - at : AT_ONCE};
        sum = libdeflate_crc32(sum, some.data, some.size);
        tg_file_forget(some);
    }
    tg_file_forget(bytes);
    return sum;
}

bool tg_is_part_sound(const tg_part_store *store, size_t part) {
    const tg_mapped_part *self = &store->parts[part];
    char *path = store->is_large ? path_of_part(store, part) : NULL;
    struct stat file;
    bool is_trusted =
        path && stat(path, &file) == 0 && file.st_mtim.tv_sec == self->summary.written_at;
    free(path);
    tg_bytes body = {self->file.data, self->file.size - sizeof self->summary};
    return is_trusted || tg_checksum_of_mapped(body) == self->summary.checksum;
}

static tg_status refuse_writing(const tg_part_writer *self) {
    return self->path ? tg_raise_errno("write", self->path) : refuse_temporary_file();
}

static tg_status put(tg_part_writer *self, const void *data, size_t size) {
    if (size == 0) return TG_OK;
    self->summary.checksum = libdeflate_crc32(self->summary.checksum, data, size);
    return fwrite(data, 1, size, self->stream) == size ? TG_OK : refuse_writing(self);
}

static tg_status open_in_folder(tg_part_writer *self, size_t part) {
    uint64_t suffix;
    self->path = path_of_part(self->store, part);
    if (!self->path) return TG_ERROR_MEMORY;
    if (getentropy(&suffix, sizeof suffix) != 0) return refuse_writing(self);
    self->partial_path = tg_partial_name(self->path, suffix);
    if (!self->partial_path) return TG_ERROR_MEMORY;
    self->stream = fopen(self->partial_path, "wxe");
    return self->stream ? TG_OK : refuse_writing(self);
}

static tg_status begin_part(tg_part_writer *self, const tg_chunk *chunk) {
    self->file = self->rules->division->parts[chunk->part].first_file;
    self->summary = (tg_part_summary){.key = self->store->key,
                                      .part = (int64_t)chunk->part,
                                      .input_start = chunk->start,
                                      .kind = self->rules->kind,
                                      .token_size = (uint32_t)tg_stored_token_size(self->rules)};
    if (self->rules->kind != TG_RECORD_TEXT && !(self->examples = tg_open_temporary_file()))
        return tg_error();
    if (self->store->folder) return open_in_folder(self, chunk->part);
    self->stream = tg_open_temporary_file();
    return self->stream ? TG_OK : tg_error();
}

/* A file of several parts is judged once all are there. */
static tg_status check_dropped_bytes(const tg_part_writer *self) {
    const tg_division *division = self->rules->division;
    if (division->parts[self->summary.part].stretches > 1) return TG_OK;
    tg_scope scope = tg_scope_begin();
    tg_check_dropped_bytes((size_t)self->summary.dropped, (size_t)self->summary.text_size);
    return tg_scope_pass_in(scope, tg_path_of_file(division, self->file));
}

static tg_status note_item(tg_part_writer *self, const tg_chunk_item *item) {
    tg_part_summary *summary = &self->summary;
    if (item->file != self->file) {
        tg_status status = check_dropped_bytes(self);
        if (status != TG_OK) return status;
        self->file = item->file;
        summary->text_size = summary->dropped = 0;
    }
    tg_example example = {summary->tokens,        item->line,           (int32_t)item->tokens,
                          (int32_t)item->trained, (uint32_t)item->file, item->checksum};
    if (self->examples && fwrite(&example, sizeof example, 1, self->examples) != 1)
        return refuse_temporary_file();
    summary->tokens += (int64_t)item->tokens;
    summary->documents += item->is_first;
    summary->input_size += (int64_t)item->size;
    summary->text_size += (int64_t)item->text_size;
    summary->dropped += (int64_t)item->dropped;
    summary->all_dropped += (int64_t)item->dropped;
    summary->has_items = true;
    summary->has_end_token = item->has_end_token;
    return TG_OK;
}

static tg_status put_examples(tg_part_writer *self) {
    if (fseek(self->examples, 0, SEEK_SET) != 0) return refuse_temporary_file();
    char some[1 << 14];
    tg_status status = TG_OK;
    while (status == TG_OK && !feof(self->examples)) {
        size_t size = fread(some, 1, sizeof some, self->examples);
        status = ferror(self->examples) ? refuse_temporary_file() : put(self, some, size);
    }
    return status;
}

/* The time lies in the past, so that even a write within this second changes it. If it cannot be
 * set, the part is merely read through at each start. */
static tg_status put_summary(tg_part_writer *self) {
    enum { SECONDS_BACK = 4 };
    tg_part_summary summary = self->summary;
    summary.written_at = time(NULL) - SECONDS_BACK;
    summary.own_checksum = checksum_of_summary(&summary);
    if (fwrite(&summary, sizeof summary, 1, self->stream) != 1 || fflush(self->stream) != 0 ||
        (self->store->is_large && fsync(fileno(self->stream)) != 0))
        return refuse_writing(self);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = summary.written_at}};
    futimens(fileno(self->stream), times);
    return TG_OK;
}

static tg_status publish(tg_part_writer *self, size_t part) {
    FILE *stream = self->stream;
    self->stream = NULL;
    if (self->path)
        return fclose(stream) == 0 && rename(self->partial_path, self->path) == 0
                   ? TG_OK
                   : refuse_writing(self);
    tg_status status = tg_map_temporary_file(stream, &self->store->parts[part].file);
    if (status != TG_OK || read_summary(self->store, part)) return status;
    return tg_raise(TG_ERROR_IO, "a temporary file in %s does not hold what was written to it",
                    temporary_folder());
}

static tg_status end_part(tg_part_writer *self, size_t part) {
    tg_status status = check_dropped_bytes(self);
    if (status == TG_OK) status = put(self, (char[ALIGNMENT]){0}, padding_after(&self->summary));
    if (status == TG_OK && self->examples) status = put_examples(self);
    if (status == TG_OK) status = put_summary(self);
    if (status == TG_OK) status = publish(self, part);
    tg_part_writer_free(self);
    return status;
}

tg_status tg_write_chunk(tg_part_writer *writer, const tg_chunk *chunk) {
    const tg_division *division = writer->rules->division;
    tg_status status = writer->stream ? TG_OK : begin_part(writer, chunk);
    for (size_t i = 0; status == TG_OK && i < chunk->count; i++)
        status = note_item(writer, &chunk->items[i]);
    /* A file that is being written also looks broken, and that would be the wrong thing to say. */
    if (status == TG_OK && (chunk->ends_part || chunk->failure.status != TG_OK))
        status = tg_check_part_unchanged(division, &division->parts[chunk->part]);
    if (status == TG_OK) status = tg_raise_failure(&chunk->failure);
    if (status == TG_OK) status = put(writer, chunk->tokens.data, chunk->tokens.size);
    return status == TG_OK && chunk->ends_part ? end_part(writer, chunk->part) : status;
}

void tg_part_writer_free(tg_part_writer *writer) {
    if (writer->stream) fclose(writer->stream);
    if (writer->examples) fclose(writer->examples);
    if (writer->partial_path) unlink(writer->partial_path);
    free(writer->path);
    free(writer->partial_path);
    *writer = (tg_part_writer){.rules = writer->rules, .store = writer->store};
}
