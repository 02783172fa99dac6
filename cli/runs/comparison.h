/* `tilegrad report RUN...`. The comparison is first built as a JSON document. --json prints that,
 * and the text and the page are made from it, so all three show the same figures. */
#ifndef TG_CLI_RUNS_COMPARISON_H
#define TG_CLI_RUNS_COMPARISON_H

#include <tilegrad/base.h>

/* `html` is NULL, or the path of a page to write as well. Does not need tg_init. */
tg_status tg_report_on_runs(char *const *folders, int count, bool json, const char *html);

#endif
