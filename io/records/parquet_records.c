/* The rows of a Parquet file, which DuckDB reads a chunk at a time. DuckDB would take a file's name
 * for a pattern or a URL, so the file is opened here, and named to DuckDB by its descriptor. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/mapping.h"
#include "io/records/reader.h"
#include "io/records/row_json.h"
#include "io/records/unpacker.h"
#include "io/support.h"

typedef struct {
    tg_record_reader base;
    char *path;
    tg_bytes file; /* mapped only to check its ends, and to notice a change */
    int descriptor;
    char alias[32]; /* the name that DuckDB has for the file */
    tg_duckdb_session duckdb;
    void *statement, *chunk;
    tg_duckdb_result result;
    tg_column *column; /* of the chunk */
    uint64_t chunk_size, chunk_used;
    int64_t rows, rows_given, bytes_given;
    tg_row_text text;
} parquet_reader;

/* A query, with the file's alias between its two parts. */
typedef const char *const query[2];

static query count_rows = {"SELECT coalesce(sum(num_rows), 0)::BIGINT FROM parquet_file_metadata(",
                           ")"};

/* A run of equal values takes almost no bytes in a page, so each value counts as one more. */
static query measure_pages = {
    "SELECT coalesce(sum(total_uncompressed_size + num_values), 0)::BIGINT FROM parquet_metadata(",
    ")"};

/* A table's name, taken as a column, is a struct of the whole row. */
static query read_rows = {"SELECT \"whole row\" FROM read_parquet(", ") AS \"whole row\""};

/* Keeps the first line of DuckDB's message, without the alias, which would tell a user nothing. */
static tg_status raise_damage(const parquet_reader *self, const char *message) {
    char cause[300];
    snprintf(cause, sizeof cause, "%s", message ? message : "it gives no cause");
    cause[strcspn(cause, "\n")] = '\0';
    for (char *at = cause; *at; at++)
        if (*at < ' ' || *at > '~') *at = '?';
    char *alias = strstr(cause, self->alias);
    if (alias) *alias = '\0';
    return tg_raise(strstr(cause, "Out of Memory") ? TG_ERROR_MEMORY : TG_ERROR_FORMAT,
                    "DuckDB cannot read this Parquet file, which may be damaged: %s%s%s", cause,
                    alias ? basename(self->path) : "", alias ? alias + strlen(self->alias) : "");
}

static void drop_chunk(parquet_reader *self) {
    tg_column_free(self->column);
    self->column = NULL;
    if (self->chunk) self->duckdb.call.destroy_data_chunk(&self->chunk);
    self->chunk_size = self->chunk_used = 0;
}

static void end_query(parquet_reader *self) {
    drop_chunk(self);
    if (!self->statement) return;
    self->duckdb.call.destroy_result(&self->result);
    self->duckdb.call.destroy_prepare(&self->statement);
}

static tg_status start_query(parquet_reader *self, query parts) {
    const tg_duckdb *call = &self->duckdb.call;
    end_query(self);
    char sql[256];
    snprintf(sql, sizeof sql, "%s'%s'%s", parts[0], self->alias, parts[1]);
    if (call->prepare(self->duckdb.connection, sql, &self->statement) != 0)
        return raise_damage(self, call->prepare_error(self->statement));
    if (call->execute_prepared_streaming(self->statement, &self->result) != 0)
        return raise_damage(self, call->result_error(&self->result));
    return TG_OK;
}

/* Returns the chunk's first vector; NULL at the end, and on an error. */
static void *fetch(parquet_reader *self) {
    const tg_duckdb *call = &self->duckdb.call;
    drop_chunk(self);
    self->chunk = call->fetch_chunk(self->result);
    self->chunk_size = self->chunk ? call->data_chunk_get_size(self->chunk) : 0;
    if (self->chunk_size > 0) return call->data_chunk_get_vector(self->chunk, 0);
    if (call->result_error(&self->result)) raise_damage(self, call->result_error(&self->result));
    return NULL;
}

/* For a query that gives one BIGINT. */
static int64_t ask_number(parquet_reader *self, query parts) {
    void *vector = start_query(self, parts) == TG_OK ? fetch(self) : NULL;
    return vector ? *(const int64_t *)self->duckdb.call.vector_get_data(vector) : 0;
}

static tg_status check_expansion(const parquet_reader *self, int64_t unpacked_size) {
    if (!tg_expands_too_far((int64_t)self->file.size, unpacked_size)) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT,
                    "the file expands more than %d times, which is the limit for compressed data; "
                    "if that is intended, save it as JSON Lines",
                    TG_MAX_EXPANSION);
}

static bool write_next_row(parquet_reader *self) {
    if (self->chunk_used == self->chunk_size) {
        void *vector = fetch(self);
        if (!vector && self->rows_given != self->rows)
            tg_raise(TG_ERROR_FORMAT, "the file is damaged: its footer counts %" PRId64 " rows",
                     self->rows);
        if (!vector || !(self->column = tg_describe_column(&self->duckdb.call, vector)))
            return false;
    }
    if (tg_write_row(self->column, self->chunk_used++, &self->text) != TG_OK) return false;
    self->bytes_given += (int64_t)self->text.size;
    return check_expansion(self, self->bytes_given) == TG_OK;
}

static bool next_record(tg_record_reader *reader, tg_stored_record *record) {
    parquet_reader *self = (parquet_reader *)reader;
    tg_scope scope = tg_scope_begin();
    if (write_next_row(self)) {
        tg_scope_end(scope);
        tg_bytes json = {(unsigned char *)self->text.data, self->text.size};
        *record = (tg_stored_record){json, ++self->rows_given};
        return true;
    }
    char place[1024];
    snprintf(place, sizeof place, "%s: row %" PRId64, self->path, self->rows_given + 1);
    tg_scope_pass_reading(scope, self->file, place);
    return false;
}

static double progress(const tg_record_reader *reader) {
    const parquet_reader *self = (const parquet_reader *)reader;
    return self->rows_given < self->rows ? (double)self->rows_given / (double)self->rows : 1;
}

static void close_reader(tg_record_reader *reader) {
    parquet_reader *self = (parquet_reader *)reader;
    end_query(self);
    tg_close_duckdb(&self->duckdb);
    if (self->descriptor >= 0) close(self->descriptor);
    tg_file_unmap(&self->file);
    free(self->text.data);
    free(self->path);
    free(self);
}

/* These faults of a download are the common ones, and need no library to be named. */
static tg_status check_ends(tg_bytes file) {
    if (tg_check_not_lfs_pointer(file) != TG_OK) return TG_ERROR_FORMAT;
    if (file.size < 4 || memcmp(file.data, "PAR1", 4) != 0)
        return tg_raise(TG_ERROR_FORMAT, "this is not Parquet, which starts with PAR1");
    if (memcmp(file.data + file.size - 4, "PAR1", 4) != 0)
        return tg_raise(TG_ERROR_FORMAT, "the Parquet file is truncated, since it has no footer");
    return TG_OK;
}

static void start(parquet_reader *self) {
    if (check_ends(self->file) != TG_OK || tg_open_duckdb(&self->duckdb) != TG_OK) return;
    self->descriptor = open(self->path, O_RDONLY | O_CLOEXEC);
    if (self->descriptor < 0) {
        tg_raise_errno("read", "the file");
        return;
    }
    snprintf(self->alias, sizeof self->alias, "/proc/self/fd/%d", self->descriptor);
    self->rows = ask_number(self, count_rows);
    if (tg_error() == TG_OK) check_expansion(self, ask_number(self, measure_pages));
    if (tg_error() == TG_OK) start_query(self, read_rows);
}

tg_record_reader *tg_open_parquet_records(const char *path) {
    parquet_reader *self = tg_zeroed(1, sizeof *self);
    if (!self) return NULL;
    *self =
        (parquet_reader){.base = {next_record, progress, close_reader, false}, .descriptor = -1};
    if ((self->path = tg_text("%s", path)) && tg_file_map(path, &self->file) == TG_OK) {
        tg_scope scope = tg_scope_begin();
        start(self);
        if (tg_scope_pass_reading(scope, self->file, path) == TG_OK) return &self->base;
    }
    close_reader(&self->base);
    return NULL;
}
