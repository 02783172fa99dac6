/* The settings that made a report, and what those of two reports differ in. */
#ifndef TG_SCHEDULER_REPORT_DIFFERENCES_H
#define TG_SCHEDULER_REPORT_DIFFERENCES_H

#include <jansson.h>

/* As a new, flat object. `source` is a report, or a trace's header. */
json_t *tg_settings_of(const json_t *source);

/* A new list, whose items each have a `name`, and its value `before` and `after`. */
json_t *tg_changed_settings(const json_t *before, const json_t *after);

#endif
