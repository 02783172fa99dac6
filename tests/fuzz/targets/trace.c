/* An input is a trace, which is analysed, and then printed, drawn, exported or compared. */
#include "scheduler/report/document.h"
#include "scheduler/report/report.h"
#include "tests/fuzz/target.h"

/* Every moment of a worker's step is of exactly one kind. */
static void check_report(const json_t *report) {
    REQUIRE(json_is_number(json_object_get(report, "step_ms")));
    double step = tg_number_at(report, "step_ms");
    size_t index;
    const json_t *worker;
    json_array_foreach(json_object_get(report, "workers"), index, worker) {
        double sum = 0;
        for (int kind = 0; kind < TG_TIME_KINDS; kind++)
            sum += tg_number_at(worker, tg_time_keys[kind]);
        REQUIRE(fabs(sum - step) <= 1e-9 * (step + 1));
    }
}

static void run(tg_bytes input) {
    put_file("trace", input);
    if (input.size % 2) {
        tg_report_options options = {.trace = "trace",
                                     .json = true,
                                     .html = "/dev/null",
                                     .peak_gflops = 100,
                                     .csv = input.size % 8 == 1 ? "tables" : NULL,
                                     .paje = "/dev/null"};
        tg_report(&options, nowhere());
        return;
    }
    json_t *report = tg_report_on("trace"), *none = json_object();
    if (report) {
        check_report(report);
        tg_print_report(report, nowhere());
        json_t *comparison = tg_compare_reports(report, input.size % 4 ? report : none);
        tg_print_comparison(comparison, nowhere());
        json_decref(comparison);
    }
    json_decref(report);
    json_decref(none);
}

static void add_recorded_trace(void) {
    start_one_worker();
    tg_trace_begin("recorded");
    tg_realize(tg_sum(tg_ones(TG_SHAPE(2, 2), TG_F32)));
    REQUIRE(tg_trace_end() == TG_OK);
    tg_shutdown();
    tg_bytes file;
    REQUIRE(tg_file_map("recorded", &file) == TG_OK);
    add_seed(file);
    tg_file_unmap(&file);
}

#define HEADER                                                                                     \
    "`otherData`:{`format`:`tilegrad-trace`,`version`:1,`hardware`:`emulated`,"                    \
    "`scheduler`:`tilegrad`,`devices`:[{`name`:`cpu`,`memory`:`host`},"                            \
    "{`name`:`gpu`,`memory`:`gpu`,`memory_bytes`:4096}],"                                          \
    "`workers`:[{`name`:`0`,`device`:0},{`name`:`1`,`device`:0},{`name`:`2`,`device`:1}]}"
#define SPAN(kind, name, track, start, length)                                                     \
    "{`cat`:`" kind "`,`name`:`" name "`,`tid`:" #track ",`ts`:" #start ",`dur`:" #length
#define TASK(id, step, track, start, length, more)                                                 \
    SPAN("task", "t" #track, track, start, length)                                                 \
    ",`args`:{`id`:" #id ",`step`:" #step "," more "}}"

static void start(void) {
    add_text_seed("{`traceEvents`:[" TASK(0, 0, 1000, 1, 2, "`submit`:0") "]," HEADER "}");
    /* clang-format off */
    add_text_seed("{" HEADER ",`traceEvents`:["
        "{`name`:`kernel_list`,`args`:{`id`:0,`kernels`:[{`op`:`k`,`flops`:9,`predicted_us`:2}]}},"
        TASK(0, 1, 1000, 1, 4, "`submit`:0") ","
        TASK(1, 2, 1000, 9, 900.5, "`submit`:7,`after`:[0],`kernel_list`:0,`kernel_us`:[800]") ","
        TASK(2, 2, 1000, 910, 90, "`submit`:8,`ready`:9,`module`:`m`") ","
        TASK(3, 2, 1002, 1200, 30, "`submit`:8,`after`:[1],`after_tiles`:[[5]],`after_reuse`:[2]") ","
        "{`name`:`tile`,`args`:{`id`:5,`value`:`m: k`,`box`:`[0:8] of [8]`,`bytes`:32}},"
        TASK(4, 3, 1001, 1400, 2000, "`submit`:1300,`after`:[3]") ","
        SPAN("host", "plan", 100000, 0, 1) "},"
        SPAN("host", "wait", 100000, 1220, 70) "},"
        SPAN("transfer", "", 10000, 1000, 150) ",`args`:{`from`:`host`,`to`:`gpu`,`bytes`:64,"
            "`tile`:5,`writer`:1}},"
        "{`cat`:`memory`,`name`:`gpu`,`ts`:5,`args`:{`bytes`:2048}},"
        "{`name`:`dropped`,`args`:{`events`:1}}]}");
    /* clang-format on */
    add_recorded_trace();
}

const fuzz_target fuzz_trace = {"trace", start, run};
