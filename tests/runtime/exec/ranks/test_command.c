/* The command under mpirun. Usage: test_ranks_command COMMAND [--gpus | --many]
 *
 * With --gpus, COMMAND must see four. --many starts 80 ranks, and only with LONG=1. */
#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "scheduler/trace/format.h"
#include "tests/support/command.h"

enum { SKIPPED = 77 };

static const char *command;

/* The batch sizes are prime, so the ranks' shares are uneven, and each run passes the short last
 * batch of an epoch. */
static const char classifier[] = "train --model cnn --data toy --val held --batch 23";
static const char transformer[] =
    "train --model gpt.json --data text.txt --val held.txt --batch 7 --dropout 0.1 --lr 0.01";

static int set_up(void **state) {
    if (enter_scratch_folder(state) != 0) return -1;
    toy_data toy = make_toy_data();
    write_toy_npy("toy", &toy);
    write_held_out_toy("held");
    write_text("gpt.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 256, \"n_embd\": 32, "
                           "\"n_head\": 2, \"n_layer\": 1, \"n_positions\": 16}");
    buffer text = {0};
    for (int i = 0; i < 11; i++) append(&text, "the ranks form one run, again. ", 20 + (size_t)i);
    write_file("text.txt", text.data, text.size);
    write_file("held.txt", text.data + 1, text.size - 1);
    return 0;
}

static const char *errors(void) {
    return (const char *)command_errors.data;
}

static int occurrences(const char *text, const char *part) {
    int count = 0;
    while ((text = strstr(text, part))) count++, text++;
    return count;
}

static void run_as(int ranks, const char *invocation, const char *flags) {
    command_path = ranks > 1 ? SCRIPTS "/launch.sh" : command;
    if (ranks > 1)
        expect_success("-n %d '%s' %s %s", ranks, command, invocation, flags);
    else
        expect_success("%s %s", invocation, flags);
}

static void expect_same(const char *run, const char *model_run, const char *key, double tolerance) {
    json_t *actual = read_metrics(run, key), *expected = read_metrics(model_run, key);
    assert_int_equal(json_array_size(actual), json_array_size(expected));
    assert_true(json_array_size(actual) > 0);
    for (size_t i = 0; i < json_array_size(actual); i++)
        assert_close(number_at(actual, i, key), number_at(expected, i, key), tolerance);
    json_decref(actual);
    json_decref(expected);
}

static void expect_same_run(const char *run, const char *model_run, double tolerance) {
    expect_same(run, model_run, "loss", tolerance);
    assert_close(last_metric(run, "val_loss"), last_metric(model_run, "val_loss"), tolerance);
    assert_true(last_metric(run, "val_samples") == last_metric(model_run, "val_samples"));
}

static void train_one_process(const char *invocation, const char *run) {
    char flags[64];
    snprintf(flags, sizeof flags, "--steps 6 --gpus 0 --cpus 1 --out %s", run);
    if (!tg_file_exists(run)) run_as(1, invocation, flags);
}

static void expect_losses_of_one_process(int ranks, const char *invocation,
                                         const char *more_flags) {
    static int runs;
    char run[32], flags[160];
    const char *model_run = invocation == classifier ? "classifier" : "transformer";
    train_one_process(invocation, model_run);
    snprintf(run, sizeof run, "run%d", runs++);
    snprintf(flags, sizeof flags, "--steps 6 --out %s %s", run, more_flags);
    run_as(ranks, invocation, flags);
    expect_same_run(run, model_run, 1e-4);
    if (invocation == classifier) expect_same(run, model_run, "val_accuracy", 0);
    assert_int_equal(occurrences(errors(), "workers of rank"), ranks);
    assert_int_equal(occurrences(errors(), "step 6/6"), 1);
    assert_int_equal(occurrences((char *)command_output.data, "saved model"), 1);
}

static void ranks_give_the_losses_of_one_process(void **state) {
    (void)state;
    expect_losses_of_one_process(2, classifier, "--gpus 0 --cpus 2");
    expect_losses_of_one_process(3, transformer, "--gpus 0 --micro-batch 4");
    expect_losses_of_one_process(4, classifier, "--gpus 0 --sched dmdas");
}

static void ranks_share_out_their_hosts_gpus(void **state) {
    (void)state;
    expect_losses_of_one_process(2, transformer, "");
    assert_int_equal(occurrences(errors(), ", 2 GPU"), 2);
    expect_losses_of_one_process(3, classifier, "");
    assert_int_equal(occurrences(errors(), ", 1 GPU"), 2);
    expect_losses_of_one_process(4, transformer, "--trace trace.json");
    json_t *trace = json_load_file("trace.json", 0, NULL);
    const json_t *devices = json_object_get(json_object_get(trace, "otherData"), "devices");
    assert_string_equal(json_string_value(json_object_get(json_array_get(devices, 3), "name")),
                        "rank 3 cuda 3");
    json_decref(trace);
}

static void ranks_train_resume_and_export_an_adapter(void **state) {
    (void)state;
    static const char lora[] =
        "train --model transformer --lora 2 --data text.txt --batch 7 --lr 0.01";
    train_one_process(transformer, "transformer");
    run_as(1, lora, "--steps 4 --out lora-alone");
    run_as(2, lora, "--steps 2 --out lora-shared");
    run_as(3, "train", "--steps 4 --out lora-shared");
    expect_same("lora-shared", "lora-alone", "loss", 1e-4);
    run_as(2, "export", "--model lora-shared --max-shard-size 40K --out merged");
    run_as(1, "eval", "--model lora-alone --data held.txt --json");
    double loss = printed_number("loss");
    run_as(2, "eval", "--model merged --data held.txt --json");
    assert_close(printed_number("loss"), loss, 1e-4);
}

static void expect_same_model(const char *run, const char *model_run) {
    tg_bytes models[2];
    for (int m = 0; m < 2; m++) {
        char path[64];
        snprintf(path, sizeof path, "%s/model/model.safetensors", m ? run : model_run);
        assert_int_equal(tg_file_map(path, &models[m]), TG_OK);
    }
    assert_int_equal(models[0].size, models[1].size);
    assert_memory_equal(models[0].data, models[1].data, models[0].size);
    for (int m = 0; m < 2; m++) tg_file_unmap(&models[m]);
}

static void the_same_ranks_resume_to_the_same_bits(void **state) {
    (void)state;
    run_as(2, transformer, "--steps 6 --checkpoint-every 3 --out unbroken");
    run_as(2, transformer, "--steps 6 --checkpoint-every 3 --out broken");
    write_text("broken/checkpoints/step-00000006/part-00001.safetensors", "damaged");
    assert_int_equal(tg_remove_tree("broken/model"), TG_OK);
    run_as(2, transformer, "--steps 6 --out broken");
    assert_contains(errors(), "part-00001.safetensors has 7 bytes");
    assert_contains(errors(), "resuming from the checkpoint of step 3\n");
    expect_same_run("broken", "unbroken", 0);
    expect_same_model("broken", "unbroken");
}

static void any_count_of_ranks_resumes(void **state) {
    (void)state;
    train_one_process(transformer, "transformer");
    run_as(3, transformer, "--steps 2 --gpus 0 --out moved");
    assert_true(tg_file_exists("moved/checkpoints/step-00000002/part-00002.safetensors"));
    run_as(1, transformer, "--steps 4 --gpus 0 --out moved");
    run_as(2, transformer, "--steps 6 --gpus 0 --out moved");
    assert_contains(errors(), "checkpoint of step 4, on other hardware");
    expect_same_run("moved", "transformer", 1e-4);
}

static void any_count_of_ranks_takes_a_checkpoint_as_a_model(void **state) {
    (void)state;
    run_as(3, transformer, "--steps 2 --gpus 0 --split 3 --out shared");
    assert_int_equal(tg_make_folders("exported"), TG_OK);
    run_as(2, "export --model shared/checkpoints/step-00000002", "--gpus 0 --out exported/model");
    expect_same_model("exported", "shared");
    assert_int_equal(tg_remove_tree("shared/model"), TG_OK);
    for (int ranks = 1; ranks <= 2; ranks++) {
        run_as(ranks, "eval --model shared --step best", "--gpus 0 --json");
        assert_close(printed_number("loss"), last_metric("shared", "val_loss"), 1e-5);
    }
}

static void ranks_go_on_after_a_divergence(void **state) {
    (void)state;
    char arguments[1024];
    snprintf(arguments, sizeof arguments,
             "-n 2 '%s' %s --gpus 0 --optimizer sgd --weight-decay 1 --lr 10 --steps 40 "
             "--checkpoint-every 4 --out diverged",
             command, transformer);
    command_path = SCRIPTS "/launch.sh";
    expect_status(1, arguments);
    assert_contains(errors(), "try a lower --lr");
    run_as(2, "train --out diverged", "--gpus 0 --lr 0.1");
    assert_contains(errors(), "--lr was 10, not 0.1");
    assert_true(last_metric("diverged", "step") == 40);
}

/* Rank 1 runs `wrapper`, and gets `flags` on top of those of rank 0. */
static char *two_ranks(const char *run, const char *wrapper, const char *flags) {
    static char arguments[2048];
    const char *invocation = "train --data toy --batch 7 --gpus 0 --steps 100000000 --out";
    command_path = SCRIPTS "/launch.sh";
    snprintf(arguments, sizeof arguments, "-n 1 '%s' %s %s : -n 1 %s '%s' %s %s %s", command,
             invocation, run, wrapper, command, invocation, run, flags);
    return arguments;
}

static void a_signal_to_one_rank_stops_all(void **state) {
    (void)state;
    expect_status(
        75, two_ranks("stopped", "'" SCRIPTS "/signalled.sh' USR1 stopped/metrics.jsonl", ""));
    char text[96];
    int step = (int)last_metric("stopped", "step");
    snprintf(text, sizeof text, "SIGUSR1: stopping at step %d\n", step);
    assert_int_equal(occurrences(errors(), text), 1);
    snprintf(text, sizeof text, "stopped/checkpoints/step-%08d/part-00001.safetensors", step);
    assert_true(tg_file_exists(text));
}

static void a_rank_that_fails_or_differs_ends_the_job(void **state) {
    (void)state;
    expect_failure(1, "rank 1 on ", two_ranks("lost", "", "--val absent"));
    assert_contains(errors(), "absent");
    expect_failure(2, "--seed was 0, not 5", two_ranks("seeded", "", "--seed 5"));
    expect_failure(1, "the plan of rank 1", two_ranks("unfused", "", "--no-fusion"));
    expect_status(128 + 9,
                  two_ranks("killed", "'" SCRIPTS "/signalled.sh' KILL killed/metrics.jsonl", ""));
}

/* Among seven ranks, the last is a neighbour of rank 5 alone. */
static char *last_of_seven(const char *run, const char *wrapper, const char *flags) {
    static char arguments[2048];
    const char *invocation = "train --data toy --batch 7 --gpus 0 --steps 100000000 --out";
    command_path = SCRIPTS "/launch.sh";
    snprintf(arguments, sizeof arguments, "-n 6 '%s' %s %s : -n 1 %s '%s' %s %s %s", command,
             invocation, run, wrapper, command, invocation, run, flags);
    return arguments;
}

static void a_rank_far_from_rank_0_is_named(void **state) {
    (void)state;
    expect_failure(1, "rank 6 on ", last_of_seven("far-lost", "", "--val absent"));
    expect_failure(1, "the plan of rank 6", last_of_seven("far-unfused", "", "--no-fusion"));
    setenv("TILEGRAD_RANK_TIMEOUT", "5", 1);
    expect_status(
        1, last_of_seven("frozen", "'" SCRIPTS "/signalled.sh' STOP frozen/metrics.jsonl", ""));
    unsetenv("TILEGRAD_RANK_TIMEOUT");
    assert_contains(errors(), "seconds of waiting for rank 6 on ");
    assert_true(occurrences(errors(), ": waiting for rank 6 on ") > 1);
}

typedef struct {
    double start, end;
    int worker;
} traced_task;

enum { MOST_TASKS = 4096 };

static double number_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static bool is_of_category(const json_t *event, const char *category) {
    const char *own = json_string_value(json_object_get(event, "cat"));
    return own && strcmp(own, category) == 0;
}

/* The ranks' own clocks start apart. If the trace did not align them, some task would seem to start
 * before a task of the other rank that it waits for. */
static void one_trace_has_all_ranks_on_one_clock(void **state) {
    (void)state;
    run_as(2, classifier, "--steps 6 --gpus 0 --cpus 1 --trace trace.json --out traced");
    json_t *trace = json_load_file("trace.json", 0, NULL), *event, *id;
    static traced_task tasks[MOST_TASKS];
    int waits_for_other[2] = {0}, transfers = 0;
    double doubt = 0;
    size_t e, d;
    json_array_foreach(json_object_get(trace, "traceEvents"), e, event) {
        transfers += is_of_category(event, "transfer");
        const json_t *args = json_object_get(event, "args");
        doubt += number_of(args, "within_us");
        if (!is_of_category(event, "task")) continue;
        traced_task own = {number_of(event, "ts"), number_of(event, "ts") + number_of(event, "dur"),
                           (int)number_of(event, "tid") - TG_FIRST_WORKER_TRACK};
        assert_in_range(own.worker, 0, 1);
        assert_in_range(number_of(args, "id"), 0, MOST_TASKS - 1);
        tasks[(int)number_of(args, "id")] = own;
        json_array_foreach(json_object_get(args, "after"), d, id) {
            const traced_task *earlier = &tasks[json_integer_value(id)];
            waits_for_other[own.worker] += earlier->worker != own.worker;
            assert_true(own.start >= earlier->end - doubt - 0.01);
        }
    }
    json_decref(trace);
    assert_true(waits_for_other[0] > 0 && waits_for_other[1] > 0 && transfers > 0);
    run_as(1, "report trace.json", "");
    assert_contains((char *)command_output.data, "rank 1 cpu");
}

/* There are fewer samples than workers. The two workers of a rank may then cut the two gradients of
 * the tied embedding differently. */
static const char wide_transformer[] =
    "train --model wide.json --data synthetic --batch 3 --gpus 0 --cpus 2";

static double link_bytes_of(int steps) {
    expect_success("'%s' %s --steps %d --out apart%d", command, wide_transformer, steps, steps);
    return strtod((char *)read_file("link_bytes").data, NULL);
}

/* Linux counts the bytes on the link, the headers of TCP and MPI included. In a ring of two, each
 * rank sends as many bytes as the gradients have. */
static void two_network_namespaces_send_what_a_ring_would(void **state) {
    (void)state;
    if (system("'" SCRIPTS "/namespaces.sh' --check") != 0) skip();
    write_text("wide.json", "{\"model_type\": \"gpt2\", \"vocab_size\": 1024, \"n_embd\": 64, "
                            "\"n_head\": 4, \"n_layer\": 1, \"n_positions\": 32}");
    run_as(1, wide_transformer, "--steps 7 --out together");
    double parameters = strtod(strchr(strstr(errors(), "model: "), ',') + 1, NULL);
    command_path = SCRIPTS "/namespaces.sh";
    /* A measurement would send more bytes in one run than in another. */
    setenv("TILEGRAD_NETWORK", "10,20", 1);
    double per_step = (link_bytes_of(7) - link_bytes_of(2)) / 5;
    unsetenv("TILEGRAD_NETWORK");
    assert_contains(errors(), " of far");
    expect_same("apart7", "together", "loss", 1e-4);
    double ring = 2 * sizeof(float) * parameters;
    print_message("%.4f times a ring's bytes\n", per_step / ring);
    assert_true(per_step > 0 && per_step <= 1.1 * ring);
}

/* The rate in the "planning" text of a checkpoint, which leaves out the usual one. */
static double rate_in_checkpoint(const char *run, int step) {
    char path[96];
    snprintf(path, sizeof path, "%s/checkpoints/step-%08d/state.json", run, step);
    json_t *saved = json_load_file(path, 0, NULL);
    char *text = json_dumps(saved, 0);
    assert_contains(text, "planning");
    const char *found = strstr(text, " network ");
    double rate = found ? strtod(found + strlen(" network "), NULL) : 10e9;
    free(text);
    json_decref(saved);
    return rate;
}

/* The link is slowed to 80 Mb/s, and the nearest step to that is 10 GB/s over 4^5. */
static void a_slow_link_is_measured(void **state) {
    (void)state;
    setenv("TILEGRAD_TEST_LINK_RATE", "80mbit", 1);
    bool can_slow = system("'" SCRIPTS "/namespaces.sh' true") == 0;
    command_path = SCRIPTS "/namespaces.sh";
    if (can_slow) expect_success("'%s' %s --gpus 0 --steps 1 --out slow", command, transformer);
    unsetenv("TILEGRAD_TEST_LINK_RATE");
    if (!can_slow) skip();
    assert_true(rate_in_checkpoint("slow", 1) == 10e9 / 1024);
}

static void run_on_network(const char *figures, const char *flags) {
    setenv("TILEGRAD_NETWORK", figures, 1);
    run_as(2, classifier, flags);
    unsetenv("TILEGRAD_NETWORK");
}

static void a_resumed_run_keeps_the_network_of_its_checkpoint(void **state) {
    (void)state;
    static const char *const networks[] = {"0.001,50000", "10,20"};
    for (int n = 0; n < 2; n++) {
        run_on_network(networks[n],
                       "--gpus 0 --cpus 2 --steps 6 --checkpoint-every 3 --out steady");
        assert_int_equal(system("cp -r steady changing"), 0);
        assert_int_equal(tg_remove_tree("changing/model"), TG_OK);
        assert_int_equal(tg_remove_tree("changing/checkpoints/step-00000006"), TG_OK);
        run_on_network(networks[1 - n], "--gpus 0 --cpus 2 --steps 6 --out changing");
        assert_contains(errors(), "resuming from the checkpoint of step 3\n");
        assert_true(rate_in_checkpoint("changing", 6) == (n == 0 ? 1e6 : 10e9));
        expect_same_model("changing", "steady");
        assert_int_equal(tg_remove_tree("steady"), TG_OK);
        assert_int_equal(tg_remove_tree("changing"), TG_OK);
    }
    setenv("TILEGRAD_NETWORK", "fast", 1);
    expect_failure(2, "TILEGRAD_NETWORK is \"fast\"", two_ranks("misspelt", "", ""));
    unsetenv("TILEGRAD_NETWORK");
}

/* A set of so many ranks takes more than one word. The checkpoint has a part from each. */
static void many_ranks_give_the_losses_of_one_process(void **state) {
    (void)state;
    enum { RANKS = 80 };
    static const char model[] =
        "train --model gpt.json --data text.txt --batch 83 --lr 0.01 --gpus 0 --cpus 1";
    run_as(1, model, "--steps 4 --out one");
    run_as(RANKS, model, "--steps 3 --out many");
    assert_int_equal(occurrences(errors(), "workers of rank"), RANKS);
    run_as(1, model, "--steps 4 --out many");
    expect_same("many", "one", "loss", 1e-4);
}

int main(int argc, char **argv) {
    if (argc < 2) return EXIT_FAILURE;
    command = argv[1];
    const struct CMUnitTest with_gpus[] = {
        cmocka_unit_test(ranks_share_out_their_hosts_gpus),
        cmocka_unit_test(the_same_ranks_resume_to_the_same_bits)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_give_the_losses_of_one_process),
        cmocka_unit_test(the_same_ranks_resume_to_the_same_bits),
        cmocka_unit_test(any_count_of_ranks_resumes),
        cmocka_unit_test(any_count_of_ranks_takes_a_checkpoint_as_a_model),
        cmocka_unit_test(ranks_train_resume_and_export_an_adapter),
        cmocka_unit_test(ranks_go_on_after_a_divergence),
        cmocka_unit_test(a_signal_to_one_rank_stops_all),
        cmocka_unit_test(a_rank_that_fails_or_differs_ends_the_job),
        cmocka_unit_test(a_rank_far_from_rank_0_is_named),
        cmocka_unit_test(one_trace_has_all_ranks_on_one_clock),
        cmocka_unit_test(a_slow_link_is_measured),
        cmocka_unit_test(a_resumed_run_keeps_the_network_of_its_checkpoint),
        cmocka_unit_test(two_network_namespaces_send_what_a_ring_would)};
    const struct CMUnitTest many[] = {cmocka_unit_test(many_ranks_give_the_losses_of_one_process)};
    if (argc > 2 && strcmp(argv[2], "--many") == 0) {
        const char *is_long = getenv("LONG");
        if (!is_long || strcmp(is_long, "1") != 0) return SKIPPED;
        return cmocka_run_group_tests(many, set_up, leave_scratch_folder);
    }
    return argc > 2 ? cmocka_run_group_tests(with_gpus, set_up, leave_scratch_folder)
                    : cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
