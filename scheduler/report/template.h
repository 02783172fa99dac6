/* Filling the template of a page, whose marks stand for its styles, scripts and data. */
#ifndef TG_SCHEDULER_REPORT_TEMPLATE_H
#define TG_SCHEDULER_REPORT_TEMPLATE_H

#include <jansson.h>
#include <stdio.h>

/* Writes the template up to the mark, which it must have, and returns what follows that. */
const char *tg_write_up_to(const char *template, const char *mark, FILE *out);

/* Writes JSON that cannot end the script element that it stands in. */
void tg_write_script_json(const json_t *value, FILE *out);

#endif
