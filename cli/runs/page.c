/* The page of a comparison: page/runs.html, with the styles, the data and the scripts in place of
 * its marks. It builds on the style of a trace's page, and on the scales and marks of a sweep's. */
#include "cli/runs/formats.h"
#include "scheduler/report/template.h"

/* The build makes these from the files. */
extern const char tg_file_runs_html[], tg_file_page_css[], tg_file_runs_css[], tg_file_text_js[],
    tg_file_sweep_scales_js[], tg_file_sweep_marks_js[], tg_file_runs_curves_js[],
    tg_file_runs_chart_js[], tg_file_runs_js[];

void tg_write_runs_page(const json_t *comparison, FILE *out) {
    const char *rest = tg_write_up_to(tg_file_runs_html, "/* style */", out);
    fprintf(out, "%s\n%s", tg_file_page_css, tg_file_runs_css);
    rest = tg_write_up_to(rest, "/* data */", out);
    tg_write_script_json(comparison, out);
    rest = tg_write_up_to(rest, "/* scripts */", out);
    fprintf(out, "%s\n%s\n%s\n%s\n%s\n%s%s", tg_file_text_js, tg_file_sweep_scales_js,
            tg_file_sweep_marks_js, tg_file_runs_curves_js, tg_file_runs_chart_js, tg_file_runs_js,
            rest);
}
