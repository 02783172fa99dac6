/* Finding DuckDB's library, and opening a database that does nothing but read. The library is never
 * unloaded, so a second search finds the same copy. */
#include "io/records/duckdb.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "io/support.h"

#define LIBRARY "libduckdb.so"

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Where scripts/install.sh puts the library's environment. */
static void find_cached_environment(char *folder, size_t size) {
    const char *own = variable("TILEGRAD_CACHE"), *shared = variable("XDG_CACHE_HOME");
    const char *home = variable("HOME");
    if (own)
        snprintf(folder, size, "%s/duckdb", own);
    else if (shared)
        snprintf(folder, size, "%s/tilegrad/duckdb", shared);
    else
        snprintf(folder, size, "%s/.cache/tilegrad/duckdb", home ? home : "");
}

typedef struct {
    void *handle;
    char refusal[300]; /* the loader's words on the first copy that it could not load */
} search;

static void try_file(search *found, const char *folder, const char *name) {
    char path[PATH_MAX];
    if (found->handle || !folder || snprintf(path, sizeof path, "%s%s", folder, name) >= PATH_MAX)
        return;
    found->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!found->handle && !*found->refusal && strchr(path, '/') && tg_file_exists(path))
        snprintf(found->refusal, sizeof found->refusal, "%s", dlerror());
}

static void *load_library(void) {
    char cached[PATH_MAX];
    find_cached_environment(cached, sizeof cached);
    const char *named = variable("TILEGRAD_DUCKDB");
    search found = {0};
    if (named) {
        try_file(&found, *named == '/' ? "" : "./", named);
        if (!found.handle && !*found.refusal)
            snprintf(found.refusal, sizeof found.refusal, "there is no file %s", named);
    } else {
        try_file(&found, "", LIBRARY);
        try_file(&found, variable("CONDA_PREFIX"), "/lib/" LIBRARY);
        try_file(&found, cached, "/lib/" LIBRARY);
    }
    /* conda-forge's later builds need a newer C++ runtime than Debian 12 has. */
    if (!found.handle)
        tg_raise(TG_ERROR_IO,
                 "reading Parquet needs DuckDB's library, " LIBRARY ", which %s%s. Install it with "
                 "`conda create -p %s -c conda-forge libduckdb=1.3` (or mamba, or micromamba), or "
                 "download it from DuckDB's releases and name the file in TILEGRAD_DUCKDB",
                 *found.refusal ? "does not load: " : "is missing", found.refusal, cached);
    return found.handle;
}

static tg_status find_functions(void *library, tg_duckdb *functions) {
#define ENTRY(result, name, parameters) {"duckdb_" #name, offsetof(tg_duckdb, name)},
    static const struct {
        const char *name;
        size_t offset;
    } entries[] = {TG_DUCKDB_FUNCTIONS(ENTRY)};
#undef ENTRY
    for (size_t i = 0; i < TG_LENGTH(entries); i++) {
        void *function = dlsym(library, entries[i].name);
        if (!function)
            return tg_raise(TG_ERROR_IO,
                            "reading Parquet needs DuckDB 1.1 or later, and the library that was "
                            "found lacks %s",
                            entries[i].name);
        memcpy((char *)functions + entries[i].offset, &function, sizeof function);
    }
    return TG_OK;
}

static tg_status open_database(tg_duckdb_session *session) {
    static const char *const settings[][2] = {{"autoinstall_known_extensions", "false"},
                                              {"autoload_known_extensions", "false"},
                                              {"threads", "1"},
                                              {"temp_directory", ""}};
    const tg_duckdb *call = &session->call;
    void *config = NULL;
    char *cause = NULL;
    int failed = call->create_config(&config);
    for (size_t i = 0; !failed && i < TG_LENGTH(settings); i++)
        failed = call->set_config(config, settings[i][0], settings[i][1]);
    if (!failed) failed = call->open_ext(NULL, &session->database, config, &cause);
    if (!failed) failed = call->connect(session->database, &session->connection);
    if (failed)
        tg_raise(TG_ERROR_IO, "DuckDB does not start: %s", cause ? cause : "no cause given");
    call->free(cause);
    call->destroy_config(&config);
    return failed ? TG_ERROR_IO : TG_OK;
}

tg_status tg_open_duckdb(tg_duckdb_session *session) {
    *session = (tg_duckdb_session){0};
    void *library = load_library();
    if (!library || find_functions(library, &session->call) != TG_OK ||
        open_database(session) != TG_OK)
        return TG_ERROR_IO;
    /* This cache would keep what has been read. Releases that refuse the setting have none. */
    session->call.query(session->connection, "SET enable_external_file_cache = false", NULL);
    /* DuckDB reads ahead until this is full, and does not count the bytes of strings in it. */
    session->call.query(session->connection, "SET streaming_buffer_size = '1KB'", NULL);
    return TG_OK;
}

void tg_close_duckdb(tg_duckdb_session *session) {
    if (session->connection) session->call.disconnect(&session->connection);
    if (session->database) session->call.close(&session->database);
}
