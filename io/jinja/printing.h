/* Values as text, as Python's str and json.dumps write them. */
#ifndef TG_IO_JINJA_PRINTING_H
#define TG_IO_JINJA_PRINTING_H

#include "io/jinja/value.h"

tg_jinja_value tg_jinja_to_string(tg_jinja_run *run, tg_jinja_value value);

/* Each is a value, which may be absent, with the meaning that it has to json.dumps. */
typedef struct {
    tg_jinja_value ensure_ascii, indent, separators, sort_keys;
} tg_jinja_json_options;

tg_jinja_value tg_jinja_to_json(tg_jinja_run *run, tg_jinja_value value,
                                tg_jinja_json_options options);

#endif
