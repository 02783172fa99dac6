/* Reading the runs, naming them, and finding the flags in which they differ. */
#include "cli/runs/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "cli/runs/formats.h"
#include "io/support.h"
#include "scheduler/report/document.h"
#include "train/run/history.h"

enum { COMPARISON_VERSION = 1 };

/* A chart has fewer pixels than the most points. Many runs get fewer each, so that the page stays
 * small. */
static size_t points_for_each(int runs) {
    enum { FEWEST = 128, MOST = 1024, IN_ALL = 16384 };
    int share = IN_ALL / runs;
    return share < FEWEST ? FEWEST : share > MOST ? MOST : (size_t)share;
}

static size_t without_last_slashes(const char *path) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    return length;
}

/* The length of the folders with which all the paths begin, and which their names can do without.
 */
static size_t shared_start(char *const *paths, int count) {
    size_t shared = 0;
    for (size_t at = 0;; at++) {
        for (int p = 0; p < count; p++)
            if (at + 1 >= without_last_slashes(paths[p]) || paths[p][at] != paths[0][at])
                return shared;
        if (paths[0][at] == '/') shared = at + 1;
    }
}

static json_t *describe_run(const char *folder, size_t name_start, size_t most_points) {
    json_t *history = tg_read_history(folder, most_points);
    char *name =
        tg_text("%.*s", (int)(without_last_slashes(folder) - name_start), folder + name_start);
    json_t *run = history && name ? json_pack("{so so}", "name", tg_json_of_bytes(name), "folder",
                                              tg_json_of_bytes(folder))
                                  : NULL;
    json_object_update(run, history);
    json_decref(history);
    free(name);
    return run;
}

/* The run of an earlier release lacks the options that came later, and so has not used them. */
static json_t *option_in(const json_t *run, const char *key) {
    json_t *value = json_object_get(json_object_get(run, "options"), key);
    return json_is_null(value) || json_is_false(value) ? NULL : value;
}

static bool differs(const json_t *runs, const char *key) {
    static const char *const only_outputs[] = {"out", "trace", "trace_steps"};
    for (size_t i = 0; i < TG_LENGTH(only_outputs); i++)
        if (strcmp(key, only_outputs[i]) == 0) return false;
    const json_t *first = option_in(json_array_get(runs, 0), key);
    for (size_t r = 1; r < json_array_size(runs); r++) {
        const json_t *own = option_in(json_array_get(runs, r), key);
        if (own != first && !json_equal(own, first)) return true;
    }
    return false;
}

static json_t *list_differing_options(const json_t *runs) {
    json_t *all = json_object(), *keys = json_array(), *value;
    for (size_t r = 0; r < json_array_size(runs); r++)
        json_object_update(all, json_object_get(json_array_get(runs, r), "options"));
    const char *key;
    json_object_foreach(all, key, value) {
        if (differs(runs, key)) json_array_append_new(keys, json_string(key));
    }
    json_decref(all);
    return keys;
}

static void write_page(const json_t *comparison, const char *path) {
    FILE *page = tg_open_result(path, TG_OUTPUT_RUNS_PAGE);
    if (!page) return;
    tg_write_runs_page(comparison, page);
    tg_close_result(page, path);
}

tg_status tg_report_on_runs(char *const *folders, int count, bool json, const char *html) {
    tg_scope scope = tg_scope_begin();
    json_t *runs = json_array();
    size_t name_start = shared_start(folders, count);
    for (int r = 0; r < count && tg_error() == TG_OK; r++)
        json_array_append_new(runs, describe_run(folders[r], name_start, points_for_each(count)));
    json_t *comparison =
        json_pack("{ss si so so}", "format", "tilegrad-runs", "version", COMPARISON_VERSION,
                  "differing_options", list_differing_options(runs), "runs", runs);
    if (tg_error() == TG_OK && html) write_page(comparison, html);
    if (tg_error() == TG_OK) (json ? tg_print_json : tg_print_runs)(comparison, stdout);
    json_decref(comparison);
    return tg_scope_pass(scope);
}
