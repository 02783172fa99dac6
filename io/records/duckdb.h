/* The part of DuckDB's C interface that reads Parquet. The library is loaded on demand, and its
 * interface is stable since version 1.1, so the build needs neither it nor its header. */
#ifndef TG_IO_RECORDS_DUCKDB_H
#define TG_IO_RECORDS_DUCKDB_H

#include <tilegrad/base.h>

/* Only the library looks into this. */
typedef struct {
    uint64_t fields[6];
} tg_duckdb_result;

/* A string of up to 12 bytes lies in `prefix` and in the place of `pointer`. */
typedef struct {
    uint32_t size;
    char prefix[4];
    const char *pointer;
} tg_duckdb_string;

typedef struct {
    uint64_t first, count; /* in the vector of the elements */
} tg_duckdb_list;

/* Each is the library's function of that name with "duckdb_" before it. Its handles are void
 * pointers here, and an int result is 0 for success. */
#define TG_DUCKDB_FUNCTIONS(X)                                                                     \
    X(int, create_config, (void **config))                                                         \
    X(int, set_config, (void *config, const char *name, const char *value))                        \
    X(void, destroy_config, (void **config))                                                       \
    X(int, open_ext, (const char *path, void **database, void *config, char **error))              \
    X(void, close, (void **database))                                                              \
    X(int, connect, (void *database, void **connection))                                           \
    X(void, disconnect, (void **connection))                                                       \
    X(int, query, (void *connection, const char *sql, tg_duckdb_result *result))                   \
    X(int, prepare, (void *connection, const char *sql, void **statement))                         \
    X(const char *, prepare_error, (void *statement))                                              \
    X(void, destroy_prepare, (void **statement))                                                   \
    X(int, execute_prepared_streaming, (void *statement, tg_duckdb_result *result))                \
    X(const char *, result_error, (tg_duckdb_result * result))                                     \
    X(void, destroy_result, (tg_duckdb_result * result))                                           \
    X(void *, fetch_chunk, (tg_duckdb_result result))                                              \
    X(void, destroy_data_chunk, (void **chunk))                                                    \
    X(uint64_t, data_chunk_get_size, (void *chunk))                                                \
    X(void *, data_chunk_get_vector, (void *chunk, uint64_t column))                               \
    X(void *, vector_get_data, (void *vector))                                                     \
    X(uint64_t *, vector_get_validity, (void *vector))                                             \
    X(void *, vector_get_column_type, (void *vector))                                              \
    X(void *, list_vector_get_child, (void *vector))                                               \
    X(void *, struct_vector_get_child, (void *vector, uint64_t field))                             \
    X(int, get_type_id, (void *type))                                                              \
    X(char *, logical_type_get_alias, (void *type))                                                \
    X(uint64_t, struct_type_child_count, (void *type))                                             \
    X(char *, struct_type_child_name, (void *type, uint64_t field))                                \
    X(void, destroy_logical_type, (void **type))                                                   \
    X(void, free, (void *memory))

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define TG_DUCKDB_MEMBER(result, name, parameters) result(*name) parameters;
    TG_DUCKDB_FUNCTIONS(TG_DUCKDB_MEMBER)
#undef TG_DUCKDB_MEMBER
} tg_duckdb;

/* A database in memory, which has no threads of its own and can neither fetch nor load an
 * extension. Zeroed, it is closed. */
typedef struct {
    tg_duckdb call;
    void *database, *connection;
} tg_duckdb_session;

/* Without the library, the error says how to get it. Close the session after an error too. */
tg_status tg_open_duckdb(tg_duckdb_session *session);
void tg_close_duckdb(tg_duckdb_session *session);

#endif
