/* A sweep's page: page/sweep.html, with the other files of that folder and the data in place of its
 * marks. */
#include "scheduler/report/template.h"
#include "simulation/sweep/figures.h"
#include "simulation/sweep/formats.h"

/* The build makes these from the files. */
extern const char tg_file_sweep_html[], tg_file_sweep_css[], tg_file_sweep_words_js[],
    tg_file_sweep_scales_js[], tg_file_sweep_marks_js[], tg_file_sweep_figure_js[],
    tg_file_sweep_js[];

/* The set-ups of all the points would make the page large, and differ only by what is swept. */
static json_t *page_data(const json_t *sweep) {
    json_t *axes = json_object_get(sweep, "sweeps"), *machines = json_object(), *setup = NULL,
           *point;
    size_t index;
    json_array_foreach(json_object_get(sweep, "points"), index, point) {
        json_t *result = json_object_get(point, "result");
        const char *machine = json_string_value(json_object_get(result, "machine"));
        if (machine) json_object_set_new(machines, machine, json_true());
        if (!setup) setup = json_object_get(result, "setup");
    }
    /* If only the seed is swept, there is nothing else to plot against. */
    int averaged = json_array_size(axes) > 1 ? tg_seed_axis(sweep) : -1;
    return json_pack("{sO si so sO? so}", "sweeps", axes, "averaged", averaged, "machines",
                     machines, "setup", setup, "rows", tg_sweep_rows(sweep, averaged));
}

void tg_write_sweep_page(const json_t *sweep, FILE *out) {
    const char *rest = tg_write_up_to(tg_file_sweep_html, "/* style */", out);
    fputs(tg_file_sweep_css, out);
    rest = tg_write_up_to(rest, "/* data */", out);
    json_t *data = page_data(sweep);
    tg_write_script_json(data, out);
    json_decref(data);
    rest = tg_write_up_to(rest, "/* scripts */", out);
    fprintf(out, "%s\n%s\n%s\n%s\n%s%s", tg_file_sweep_words_js, tg_file_sweep_scales_js,
            tg_file_sweep_marks_js, tg_file_sweep_figure_js, tg_file_sweep_js, rest);
}
