#include "scheduler/report/export/files.h"

#include "runtime/base/c_locale.h"
#include "scheduler/report/document.h"
#include "scheduler/report/export/paje.h"
#include "scheduler/report/export/tables.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

typedef void writer(tg_trace *trace, FILE *out);

static void write_or_raise(writer *write, tg_trace *trace, FILE *out) {
    jmp_buf on_failure;
    jmp_buf *outer = trace->arena.out_of_memory;
    trace->arena.out_of_memory = &on_failure;
    if (setjmp(on_failure) == 0)
        write(trace, out);
    else
        tg_raise_out_of_memory();
    trace->arena.out_of_memory = outer;
}

static void write_and_close(writer *write, tg_trace *trace, FILE *out, const char *path) {
    locale_t callers = tg_use_c_locale();
    write_or_raise(write, trace, out);
    uselocale(callers);
    tg_close_result(out, path);
}

void tg_export_paje(tg_trace *trace, const char *path) {
    FILE *out = tg_open_result(path, TG_OUTPUT_PAJE);
    if (out) write_and_close(tg_write_paje, trace, out, path);
}

static bool join_path(const char *folder, const char *file, char path[static PATH_MAX]) {
    if (snprintf(path, PATH_MAX, "%s/%s", folder, file) < PATH_MAX) return true;
    tg_raise(TG_ERROR_IO, "the name of the folder %.60s... is too long", folder);
    return false;
}

/* Makes each folder on the way to the file. */
static bool make_folders_of(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        bool exists = mkdir(path, 0777) == 0 || errno == EEXIST;
        if (!exists) tg_raise(TG_ERROR_IO, "cannot make the folder %s: %s", path, strerror(errno));
        *slash = '/';
        if (!exists) return false;
    }
    return true;
}

/* All the files are checked first, so that a folder never has the tables of two traces. */
void tg_export_csv(tg_trace *trace, const char *folder) {
    char path[PATH_MAX];
    for (const tg_trace_table *table = tg_trace_tables; table->file; table++)
        if (!join_path(folder, table->file, path) ||
            tg_check_table(path, table->first_columns) != TG_OK)
            return;
    for (const tg_trace_table *table = tg_trace_tables; table->file && tg_error() == TG_OK;
         table++) {
        if (!join_path(folder, table->file, path) || !make_folders_of(path)) return;
        FILE *out = fopen(path, "we");
        if (!out) {
            tg_raise(TG_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
            return;
        }
        fprintf(out, "%s%s\n", table->first_columns, table->other_columns);
        write_and_close(table->write_rows, trace, out, path);
    }
}
