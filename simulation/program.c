/* A user's program, built as a shared object, is loaded into the simulator, where it finds the
 * library's functions as a policy does. Its `main` then runs as the simulated machine's first
 * thread. All that it submits is traced, and the report is printed only if it ends with status 0.
 */
#include "simulation/program.h"

#include "io/file.h"
#include "io/support.h"
#include "runtime/api/prepared.h"
#include "runtime/api/realize.h"
#include "runtime/api/supervisor.h"
#include "scheduler/report/report.h"
#include "simulation/simulation.h"
#include "simulation/steps.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLANKS " \t\n"

typedef int (*main_function)(int argc, char **argv, char **environment);

static struct {
    const tg_program_options *options;
    bool has_started, has_ended;
    tg_prepared_plan longest; /* of the plans that it has submitted, by their predicted times */
    int own_output;           /* standard output, while the program's is diverted; otherwise -1 */
    char *report;
    size_t report_size;
    /* The first error of ours that came up within the program's calls. It may not look for any. */
    tg_status status;
    char message[512];
} hosted;

static void forget_longest_locked(void) {
    tg_plan_unref(hosted.longest.plan);
    tg_capture_free(&hosted.longest.steady);
    hosted.longest.plan = NULL;
}

/* The realizer's own copy of the graph lasts only until its next call. */
static bool copy_graph(const tg_graph *graph, tg_capture *copy) {
    if (!TG_RESERVE(copy->bytes, graph->size)) return false;
    const unsigned char *from = graph->bytes;
    unsigned char *to = memcpy(copy->bytes.items, from, graph->size);
    copy->graph = *graph;
    copy->graph.bytes = to;
    copy->graph.nodes = (const tg_graph_node *)to;
    copy->graph.values =
        (const tg_graph_value *)(to + ((const unsigned char *)graph->values - from));
    copy->graph.attrs = to + (graph->attrs - from);
    return true;
}

void tg_note_programs_plan(const tg_graph *graph, tg_plan *plan) {
    const tg_plan *longest = hosted.longest.plan;
    if (!hosted.options || plan == longest || (longest && plan->duration < longest->duration))
        return;
    forget_longest_locked();
    if (!copy_graph(graph, &hosted.longest.steady)) return;
    plan->references++;
    hosted.longest.plan = plan;
}

static tg_status remember(tg_status status) {
    if (status == TG_OK || hosted.status != TG_OK) return status;
    hosted.status = status;
    snprintf(hosted.message, sizeof hosted.message, "%s", tg_error_message());
    return status;
}

/* The workers are those of the described machine. Of the other options, the program's own hold
 * wherever no flag has changed the default. */
static tg_status apply_flags(tg_init_options *options) {
    if (hosted.has_started)
        return remember(tg_raise(TG_ERROR_STATE, "init: a simulated program can start only once"));
    tg_init_options own = *options;
    *options = hosted.options->runtime;
    if (!options->scheduler) options->scheduler = own.scheduler;
    if (!options->split) options->split = own.split;
    if (!options->micro_batch) options->micro_batch = own.micro_batch;
    if (!options->memory) options->memory = own.memory;
    if (!options->gpu_memory) options->gpu_memory = own.gpu_memory;
    options->fusion &= own.fusion;
    options->planned_moves |= own.planned_moves;
    if (!options->placement) options->placement = own.placement;
    options->tf32 |= own.tf32;
    options->free_placement |= own.free_placement;
    return TG_OK;
}

static tg_status begin_tracing(void) {
    hosted.has_started = true;
    tg_scope scope = tg_scope_begin();
    if (!hosted.options->only_plans) tg_begin_simulations_trace();
    tg_current_supervisor.owns_trace = true;
    return remember(tg_scope_pass(scope));
}

static void write_report(FILE *out) {
    const tg_program_options *options = hosted.options;
    if (!hosted.longest.plan) {
        tg_raise(TG_ERROR_STATE, "%s submitted no work", options->path);
        return;
    }
    if (tg_check_placement() != TG_OK) return;
    if (options->saved_placement &&
        tg_plan_save_placement(&hosted.longest, options->saved_placement) != TG_OK)
        return;
    if (options->only_plans)
        tg_report_plan(&hosted.longest, NULL, options->json, options->dot, out);
    else
        tg_report_simulation(NULL, NULL, options->json, out);
}

/* The report needs the workers' description, and so is made before they stop. */
static void make_report(void) {
    tg_current_supervisor.owns_trace = false;
    tg_scope scope = tg_scope_begin();
    FILE *out = open_memstream(&hosted.report, &hosted.report_size);
    if (out) write_report(out);
    if (!out || fclose(out) != 0) tg_raise_out_of_memory();
    remember(tg_scope_end(scope));
    tg_graph_lock();
    forget_longest_locked();
    tg_graph_unlock();
}

/* Returns the program's status, or -1 after raising an error. */
static int finish(int status) {
    hosted.has_ended = true;
    tg_shutdown();
    fflush(stdout);
    if (hosted.own_output >= 0) {
        dup2(hosted.own_output, STDOUT_FILENO);
        close(hosted.own_output);
    }
    if (status == 0 && !hosted.has_started)
        remember(tg_raise(TG_ERROR_STATE, "%s did not start the workers with tg_init",
                          hosted.options->path));
    tg_error_clear();
    if (status == 0 && hosted.status == TG_OK) fwrite(hosted.report, 1, hosted.report_size, stdout);
    free(hosted.report);
    if (status != 0 || hosted.status == TG_OK) return status & 0xff;
    tg_raise(hosted.status, "%s", hosted.message);
    return -1;
}

/* The program has called exit. That runs within a simulated thread, from which SimGrid's own
 * handlers cannot clean up, so the process ends here. */
static void finish_at_exit(int status, void *unused) {
    (void)unused;
    if (hosted.has_ended) return;
    status = finish(status);
    if (status < 0) fprintf(stderr, "tilegrad: %s\n", tg_error_message());
    _exit(fflush(NULL) != 0 || status < 0 ? EXIT_FAILURE : status);
}

/* NULL after raising an error. The program stays loaded, since plans hold its kernels. */
static main_function load(const char *path) {
    if (access(path, R_OK) != 0) {
        tg_raise_errno("read", path);
        return NULL;
    }
    /* For a bare name, dlopen would search the system's folders and not the working one. */
    char *explicit_path = tg_text("%s%s", strchr(path, '/') ? "" : "./", path);
    if (!explicit_path) return NULL;
    void *program = dlopen(explicit_path, RTLD_NOW | RTLD_LOCAL);
    free(explicit_path);
    void *symbol = program ? dlsym(program, "main") : NULL;
    if (!symbol)
        tg_raise(
            TG_ERROR_ARGUMENT,
            "cannot simulate %s: %s. Build the program as a shared object with a visible main, "
            "by the flags of 'pkg-config --cflags --libs tilegrad-simulated'",
            path, dlerror());
    main_function function;
    memcpy(&function, &symbol, sizeof function);
    return function;
}

static int call_main(main_function function, char *name, char *words, char **argv) {
    int argc = 0;
    argv[argc++] = name;
    char *rest;
    for (char *word = strtok_r(words, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest))
        argv[argc++] = word;
    /* What the program prints must not end up within the JSON. */
    hosted.own_output = hosted.options->json ? dup(STDOUT_FILENO) : -1;
    if (hosted.own_output >= 0) dup2(STDERR_FILENO, STDOUT_FILENO);
    tg_current_supervisor = (tg_supervisor){apply_flags, begin_tracing, make_report, false};
    on_exit(finish_at_exit, NULL);
    /* The command's own flags have been read with getopt, which the program may use too. */
    optind = 1;
    return finish(function(argc, argv, environ));
}

int tg_run_program(const tg_program_options *options) {
    hosted.options = options;
    main_function function = load(options->path);
    if (function && options->only_checks) {
        if (tg_init(&options->runtime) == TG_OK) tg_shutdown();
        return tg_error() == TG_OK ? 0 : -1;
    }
    char *name = tg_text("%s", options->path);
    char *words = tg_text("%s", options->arguments ? options->arguments : "");
    char **argv = words ? tg_zeroed(strlen(words) + 2, sizeof *argv) : NULL;
    int status = function && name && argv ? call_main(function, name, words, argv) : -1;
    free(argv);
    free(words);
    free(name);
    return status;
}
