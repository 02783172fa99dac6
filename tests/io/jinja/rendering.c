/* Parses a template, and renders it once. */
#include "tests/io/jinja/rendering.h"

#include <stdlib.h>

typedef struct {
    tg_jinja_run run;
    tg_jinja_template *template;
    const json_t *variables;
    json_t *text;
} rendering;

static void render(void *context) {
    static const struct tm date = {.tm_year = 101, .tm_mon = 1, .tm_mday = 3, .tm_wday = 6};
    rendering *self = context;
    tg_jinja_value text = tg_jinja_render(
        &self->run, self->template, tg_jinja_from_json(&self->run, self->variables, 1), &date);
    self->text = json_stringn(text.text, text.size);
    if (!self->text) abort(); /* it is not UTF-8 */
}

json_t *render_source(const char *source, size_t size, const json_t *variables,
                      int64_t step_limit) {
    rendering self = {.template = tg_jinja_parse(source, size), .variables = variables};
    tg_jinja_restart(&self.run, 0);
    if (step_limit > 0) self.run.step_limit = step_limit;
    if (self.template) tg_jinja_try(&self.run, render, &self);
    tg_jinja_run_free(&self.run);
    tg_jinja_template_free(self.template);
    return self.text;
}
