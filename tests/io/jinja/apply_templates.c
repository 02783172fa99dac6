/* For the parity tests. Reads {"variables": ..., "templates": [...]}, and prints a list with each
 * template's text, or with its error in a list of its own. */
#include "tests/io/jinja/rendering.h"

int main(void) {
    json_t *job = json_loadf(stdin, JSON_ALLOW_NUL, NULL), *results = json_array(), *source;
    size_t i;
    json_array_foreach(json_object_get(job, "templates"), i, source) {
        json_t *text = render_source(json_string_value(source), json_string_length(source),
                                     json_object_get(job, "variables"), 0);
        json_array_append_new(results, text ? text : json_pack("[s]", tg_error_message()));
        tg_error_clear();
    }
    int status = !job || json_dumpf(results, stdout, 0) != 0;
    json_decref(results);
    json_decref(job);
    return status;
}
