/* Runs each command, and some small programs, again and again with one allocation failing, and then
 * with all from that one on. Each attempt must end in an error that speaks of memory, or print just
 * what it does with memory to spare.
 *
 * test_allocation [--every] [PATTERN] runs the tests of those names. Without --every, the slower
 * ones fail only the first allocation that comes from each chain of callers. */
#include <jansson.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.h"
#include "io/file.h"
#include "runtime/graph/thread.h"
#include "scheduler/planner/cache.h"
#include "tests/product/allocation/failing_allocators.h"
#include "tests/product/allocation/programs.h"
#include "tests/support/command.h"

enum { MOST_WORDS = 32 };

typedef struct {
    const char *name;
    void (*program)(void);
    void (*command)(const tg_arguments *arguments);
    tg_command_id id;
    const char *flags;
    const char *result; /* a path to remove before each attempt */
} scenario;

#define PROGRAM(function)                                                                          \
    { #function, .program = function }
#define COMMAND(word, number, words)                                                               \
#word, .command = tg_command_##word, .id = TG_COMMAND_##number, .flags = words
#define TEXT_RUN "--model llama.json --data text.txt --batch 2 --steps 2"

/* The order matters: later scenarios read the files that earlier ones leave. */
static const scenario scenarios[] = {
    PROGRAM(start_and_stop),
    PROGRAM(differentiate_and_print),
    PROGRAM(prepare_and_execute),
    PROGRAM(join_many_tensors),
    PROGRAM(exchange_tensors),
    PROGRAM(save_and_load_a_module),
    {COMMAND(train, TRAIN, "--model cnn.json --data toy --steps 2 --out cnn --trace trace.json"),
     .result = "cnn"},
    {COMMAND(report, REPORT, "trace.json --json --html page.html")},
    {COMMAND(report, REPORT, "trace.json trace.json")},
    {COMMAND(eval, EVAL, "--model cnn --data toy")},
    {COMMAND(train, TRAIN, TEXT_RUN " --val held.txt --checkpoint-every 1 --keep 1 --out llama"),
     .result = "llama"},
    /* With its model gone, the run resumes from its checkpoint. */
    {COMMAND(train, TRAIN, TEXT_RUN " --val held.txt --out llama"), .result = "llama/model"},
    {COMMAND(generate, GENERATE, "--model llama --prompt a --tokens 2 --json")},
    {COMMAND(tokenize, TOKENIZE, "--model llama --data text.txt --out tokens.npy"),
     .result = "tokens.npy"},
    {COMMAND(plan, PLAN, "--model gpt2.json --batch 2 --dot plan.dot")},
};

static bool fails_every_one;
static FILE *real_output, *real_errors;
static char circumstance[64];

static void write_inputs(void) {
    toy_data toy = make_toy_data();
    write_toy_npy("toy", &toy);
    write_text("text.txt", "a few words are enough");
    write_text("held.txt", "and a few more of them");
    write_text("cnn.json", "{\"model_type\": \"cnn\", \"input_shape\": [1, 6, 8], "
                           "\"num_classes\": 3, \"channels\": [2], \"hidden_sizes\": [4]}");
    write_text("gpt2.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_embd\": 8, "
                            "\"n_layer\": 1, \"n_head\": 2, \"n_positions\": 4}");
    write_text("llama.json",
               "{\"model_type\": \"llama\", \"vocab_size\": 256, \"hidden_size\": 8, "
               "\"intermediate_size\": 8, \"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
               "\"max_position_embeddings\": 4}");
}

static void begin_capture(buffer *printed) {
    memset(printed, 0, sizeof *printed);
    stdout = fmemopen(printed->data, sizeof printed->data - 1, "w");
    stderr = fopen("/dev/null", "w");
}

static void end_capture(void) {
    if (stdout == real_output) return;
    fclose(stdout);
    fclose(stderr);
    stdout = real_output;
    stderr = real_errors;
}

/* Drops what the last attempt cached, so that each attempt allocates as the first did. Starting the
 * workers anew would do so too, but would take much longer. */
static void forget_last_attempt(const scenario *which) {
    tg_thread_reset();
    if (which->program == start_and_stop) tg_shutdown();
    tg_wait_all();
    tg_graph_lock();
    tg_plan_cache_stop();
    tg_graph_unlock();
    if (which->result) assert_int_equal(tg_remove_tree(which->result), TG_OK);
}

/* Allocation `failing` fails, or none if that is 0. Returns how many were asked for. */
static int attempt(const scenario *which, const tg_arguments *arguments, int failing, bool lasts,
                   buffer *printed) {
    snprintf(circumstance, sizeof circumstance, "allocation %d%s failed", failing,
             lasts ? " and all later ones" : "");
    forget_last_attempt(which);
    begin_capture(printed);
    failing ? begin_shortage(failing, lasts) : begin_survey();
    which->program ? which->program() : which->command(arguments);
    tg_trace_end();
    tg_wait_all();
    if (which->program == start_and_stop && tg_error() == TG_OK) tg_shutdown();
    int count = stop_counting();
    end_capture();
    return count;
}

static bool has_ended_well(const buffer *printed, const buffer *expected) {
    if (tg_error() != TG_OK ? strstr(tg_error_message(), "memory") != NULL
                            : strcmp((char *)printed->data, (char *)expected->data) == 0)
        return true;
    print_error("%s: %s\n", circumstance, tg_error() ? tg_error_message() : "a wrong result");
    return false;
}

static tg_arguments parse(const scenario *which, char *flags) {
    char *words[MOST_WORDS] = {"tilegrad"};
    int count = 1;
    while (flags) words[count++] = strsep(&flags, " ");
    return tg_parse_flags(which->id, "", count, words);
}

static void survives_shortages(void **state) {
    const scenario *which = *state;
    static char flags[256];
    static buffer expected, printed;
    snprintf(flags, sizeof flags, "%s", which->flags ? which->flags : "");
    tg_arguments arguments = which->command ? parse(which, flags) : (tg_arguments){0};
    /* A first attempt fills the workers' caches, after which every attempt numbers its allocations
     * alike. */
    attempt(which, &arguments, INT_MAX, false, &expected);
    if (tg_error() != TG_OK) fail_msg("%s", tg_error_message());
    int count = attempt(which, &arguments, 0, false, &printed);

    bool is_quick = which->program && which->program != start_and_stop;
    int attempts = 0, errors = 0, faults = 0;
    for (int failing = 1; failing <= count; failing++) {
        if (!fails_every_one && !is_quick && !is_first_of_its_kind(failing)) continue;
        for (int lasts = 0; lasts <= 1; lasts++, attempts++) {
            attempt(which, &arguments, failing, lasts, &printed);
            errors += tg_error() != TG_OK;
            faults += !has_ended_well(&printed, &expected);
        }
    }
    print_message("%d allocations; %d of %d attempts ended in an error\n", count, errors, attempts);
    attempt(which, &arguments, 0, false, &printed);
    assert_int_equal(tg_error(), TG_OK);
    assert_string_equal((char *)printed.data, (char *)expected.data);
    assert_int_equal(faults, 0);
    assert_true(errors > 0);
    *circumstance = '\0';
}

static tg_status train_once(tg_module *model, tg_optimizer *optimizer, tg_tape *tape) {
    tg_scope scope = tg_scope_begin();
    tg_tape_reset(tape);
    tg_tensor *x = tg_dropout(NULL, tg_ones(TG_SHAPE(4, 3), TG_F32), 0.5);
    tg_optimizer_step(optimizer, tg_backward(tape, tg_sum(tg_square(tg_forward(model, x)))));
    return tg_scope_end(scope);
}

static double sum_of_squares(tg_dict *tensors) {
    double sum = 0;
    for (size_t i = 0; i < tg_dict_size(tensors); i++)
        for (int64_t e = 0; e < tg_numel(tg_dict_tensor(tensors, i)); e++) {
            tg_tensor *tensor = tg_dict_tensor(tensors, i);
            double value = tg_rank(tensor) ? tg_at(tensor, TG_AXES(e)) : tg_item(tensor);
            sum += value * value;
        }
    tg_dict_free(tensors);
    return sum;
}

static double digest(const tg_module *model, const tg_optimizer *optimizer) {
    return sum_of_squares(tg_module_tensors(model, NULL)) +
           sum_of_squares(tg_optimizer_get_state(optimizer)) +
           (double)tg_generator_get_state(NULL).calls;
}

static void a_step_that_runs_short_changes_nothing(void **state) {
    (void)state;
    tg_module *model = tg_batch_norm_layer(3, NULL, NULL);
    tg_optimizer_options options = tg_optimizer_defaults(TG_ADAMW, 0.01);
    options.clip = 1;
    tg_optimizer *optimizer = tg_optimizer_new(model, &options);
    tg_tape *tape = tg_tape_new();
    for (int step = 0; step < 5; step++)
        assert_int_equal(train_once(model, optimizer, tape), TG_OK);
    int errors = 0;
    for (int failing = 1, count = 1; failing <= count; failing++) {
        tg_wait_all();
        double before = digest(model, optimizer);
        begin_shortage(failing, false);
        tg_status status = train_once(model, optimizer, tape);
        int asked = stop_counting();
        if (asked >= failing) count = failing + 1;
        errors += status != TG_OK;
        if ((digest(model, optimizer) == before) != (status != TG_OK))
            fail_msg("allocation %d failed, and the step gave %d", failing, status);
    }
    assert_true(errors > 50);
    assert_int_equal(tg_error(), TG_OK);
    tg_tape_free(tape);
    tg_optimizer_free(optimizer);
    tg_module_free(model);
}

/* The string outgrows the parser's buffer twice. */
static void json_shortage_ends_the_command(void **state) {
    (void)state;
    int failing = 0, status = 0;
    do {
        pid_t child = fork();
        failing++;
        if (child == 0) {
            close(STDERR_FILENO);
            tg_exit_on_json_shortage();
            begin_shortage(failing, false);
            json_decref(json_loads("[\"a string of rather more than thirty-two bytes\"]", 0, NULL));
            _exit(stop_counting() < failing ? 0 : 99);
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFEXITED(status));
    } while (WEXITSTATUS(status) == TG_EXIT_FAILED);
    assert_int_equal(WEXITSTATUS(status), 0);
    assert_true(failing > 3);
}

static int start(void **state) {
    (void)state;
    tg_init_options options = tg_init_defaults();
    options.cpus = 2;
    options.gpus = 0;
    return tg_init(&options) == TG_OK ? 0 : -1;
}

/* cmocka comes here after a crash too. */
static int stop(void **state) {
    (void)state;
    stop_counting();
    end_capture();
    if (*circumstance) print_error("in the last attempt, %s\n", circumstance);
    tg_shutdown();
    return 0;
}

static int set_up(void **state) {
    if (enter_scratch_folder(state) != 0) return -1;
    write_inputs();
    return 0;
}

int main(int argc, char **argv) {
    fails_every_one = argc > 1 && strcmp(argv[1], "--every") == 0;
    if (argc > 1 + fails_every_one) cmocka_set_test_filter(argv[1 + fails_every_one]);
    real_output = stdout;
    real_errors = stderr;
    struct CMUnitTest tests[2 + TG_LENGTH(scenarios)] = {
        cmocka_unit_test(json_shortage_ends_the_command),
        cmocka_unit_test_setup_teardown(a_step_that_runs_short_changes_nothing, start, stop)};
    for (size_t s = 0; s < TG_LENGTH(scenarios); s++)
        tests[2 + s] = (struct CMUnitTest){scenarios[s].name, survives_shortages, start, stop,
                                           (void *)&scenarios[s]};
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
