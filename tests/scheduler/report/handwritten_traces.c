#include "tests/scheduler/report/handwritten_traces.h"

#include <stdlib.h>
#include <string.h>

static json_t *trace;
static json_t *printed;
static int task_count;

json_t *paper(void) {
    return trace;
}

void begin_paper(int cpus, int gpus) {
    json_t *devices = json_pack("[{ss ss}]", "name", "cpu", "memory", "host");
    json_t *workers = json_array();
    for (int w = 0; w < cpus; w++)
        json_array_append_new(workers,
                              json_pack("{so si}", "name", json_sprintf("cpu %d", w), "device", 0));
    for (int g = 0; g < gpus; g++) {
        json_t *name = json_sprintf("cuda %d", g);
        json_array_append_new(devices, json_pack("{sO sO}", "name", name, "memory", name));
        json_array_append_new(workers, json_pack("{so si}", "name", name, "device", 1 + g));
    }
    json_decref(trace);
    trace = json_pack("{s{ss si ss ss so so} s[]}", "otherData", "format", "tilegrad-trace",
                      "version", 1, "hardware", "simulated", "scheduler", "paper", "devices",
                      devices, "workers", workers, "traceEvents");
    task_count = 0;
}

static void add_event(const char *category, const char *name, int track, double start, double end,
                      json_t *args) {
    json_t *event =
        json_pack("{ss ss ss si sf sf so}", "ph", "X", "cat", category, "name", name, "tid", track,
                  "ts", start * 1e3, "dur", (end - start) * 1e3, "args", args);
    assert_int_equal(json_array_append_new(json_object_get(trace, "traceEvents"), event), 0);
}

static json_t *list_of(const char *ids) {
    char *text = tg_text("[%s]", ids ? ids : "");
    json_t *list = json_loads(text, 0, NULL);
    free(text);
    return list;
}

void set_classes(const char *classes) {
    json_t *list = list_of(classes);
    size_t index;
    json_t *device;
    json_array_foreach(value_in(trace, "otherData.devices"), index, device) {
        assert_int_equal(json_object_set(device, "class", json_array_get(list, index)), 0);
    }
    json_decref(list);
}

void set_options(const char *options) {
    json_t *setup =
        json_pack("{s[s] so}", "command", "program", "options", json_loads(options, 0, NULL));
    assert_int_equal(json_object_set_new(value_in(trace, "otherData"), "setup", setup), 0);
}

void add_task(paper_task task) {
    add_event("task", task.name, 1000 + task.worker, task.start, task.end,
              json_pack("{si si sb sf sf so so so}", "id", task_count++, "step", task.step,
                        "carried", task.is_carried, "submit", task.submit * 1e3, "flops",
                        task.flops, "after", list_of(task.after), "after_reuse",
                        list_of(task.after_reuse), "class_us", list_of(task.class_us)));
}

void add_transfer(const char *from, const char *to, double start, double end, double bytes) {
    add_event("transfer", "copy", 10000, start, end,
              json_pack("{ss ss sf}", "from", from, "to", to, "bytes", bytes));
}

void add_allocation(const char *memory, int worker, double start, double end) {
    add_event("allocation", "allocate", 1000001 + worker, start, end,
              json_pack("{ss si}", "memory", memory, "worker", worker));
}

void add_activity(const char *name, double start, double end) {
    add_event("host", name, 100000, start, end, json_object());
}

void save_paper(const char *path) {
    assert_int_equal(json_dump_file(trace, path, JSON_COMPACT), 0);
}

json_t *run_for_json(const char *arguments) {
    expect_success("%s --json", arguments);
    json_decref(printed);
    printed = json_load_file("stdout", JSON_REJECT_DUPLICATES, NULL);
    assert_true(json_is_object(printed));
    return printed;
}

json_t *report_on_paper(void) {
    save_paper("paper.json");
    json_t *report = run_for_json("report paper.json");
    assert_times_add_up(report);
    return report;
}

json_t *value_in(json_t *document, const char *path) {
    char *copy = strdup(path);
    for (char *rest = copy; rest;) {
        const char *key = strsep(&rest, ".");
        document = json_is_array(document) ? json_array_get(document, strtoul(key, NULL, 10))
                                           : json_object_get(document, key);
    }
    free(copy);
    if (!document) fail_msg("there is no %s", path);
    return document;
}

double number_in(json_t *document, const char *path) {
    assert_true(json_is_number(value_in(document, path)));
    return json_number_value(value_in(document, path));
}

const char *text_in(json_t *document, const char *path) {
    assert_true(json_is_string(value_in(document, path)));
    return json_string_value(value_in(document, path));
}

json_t *named_in(json_t *document, const char *path, const char *name) {
    size_t index;
    json_t *item;
    json_array_foreach(value_in(document, path), index, item) {
        if (strcmp(text_in(item, "name"), name) == 0) return item;
    }
    fail_msg("nothing in %s is named %s", path, name);
    return NULL;
}

void assert_times_add_up(json_t *report) {
    double step = number_in(report, "step_ms");
    size_t index;
    json_t *item;
    json_array_foreach(value_in(report, "workers"), index, item) {
        double sum = number_in(item, "busy_ms") + number_in(item, "no_ready_task_ms") +
                     number_in(item, "waiting_for_data_ms") +
                     number_in(item, "waiting_for_submission_ms") +
                     number_in(item, "runtime_overhead_ms");
        assert_close(sum / step, 1, 1e-9);
    }
    double shares = number_in(report, "busy_share");
    json_array_foreach(value_in(report, "losses"), index, item) {
        shares += number_in(item, "ms") / step;
    }
    assert_close(shares, 1, 1e-9);
}
