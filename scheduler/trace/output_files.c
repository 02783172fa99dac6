#include "scheduler/trace/output_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "scheduler/trace/format.h"

/* A file is recognized by how it starts, and by a mark soon after. Both are written here without
 * spaces, because another tool may have reformatted the JSON. */
typedef struct {
    const char *name, *start, *mark;
} signature;

static const signature kinds[] = {
    [TG_OUTPUT_TRACE] = {"a trace", "{\"otherData\":{", "\"format\":\"" TG_TRACE_FORMAT "\""},
    [TG_OUTPUT_PAJE] = {"a Paje file from tilegrad", "#tilegrad-paje,", ""},
    [TG_OUTPUT_PAGE] = {"a report's page", "<!DOCTYPEhtml>", "<title>tilegradreport</title>"},
    [TG_OUTPUT_GRAPH] = {"a plan's graph", "digraphtilegrad{", ""},
    [TG_OUTPUT_MACHINE] = {"a machine's file", "{", "\"format\":\"tilegrad-machine\""},
    [TG_OUTPUT_SWEEP_TABLE] = {"a sweep's table", "", ",status,hardware,"},
    [TG_OUTPUT_SWEEP_PAGE] = {"a sweep's page", "<!DOCTYPEhtml>", "<title>tilegradsweep</title>"},
    [TG_OUTPUT_RUNS_PAGE] = {"a page of runs", "<!DOCTYPEhtml>", "<title>tilegradruns</title>"},
    [TG_OUTPUT_PLACEMENT] = {"a placement", "{", "\"format\":\"tilegrad-placement\""},
};

static void remove_spaces(char *text) {
    char *kept = text;
    for (; *text; text++)
        if (!strchr(" \t\r\n", *text)) *kept++ = *text;
    *kept = '\0';
}

static tg_status check(const char *path, signature kind) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0) return TG_OK;
    char head[1024] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool was_read = descriptor >= 0 && read(descriptor, head, sizeof head - 1) >= 0;
    tg_status status =
        was_read ? TG_OK : tg_raise(TG_ERROR_IO, "cannot read %s before replacing it: %m", path);
    if (descriptor >= 0) close(descriptor);
    if (status != TG_OK) return status;

    remove_spaces(head);
    if (strstr(head, kind.start) == head && strstr(head, kind.mark)) return TG_OK;
    return tg_raise(TG_ERROR_IO, "%s exists and is not %s, so it is not replaced; name a new file",
                    path, kind.name);
}

tg_status tg_check_output(const char *path, tg_output_kind kind) {
    return check(path, kinds[kind]);
}

tg_status tg_check_table(const char *path, const char *first_columns) {
    return check(path, (signature){"that table of a trace", first_columns, ""});
}
