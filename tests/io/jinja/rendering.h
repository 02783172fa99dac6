/* A template's whole way from its source to its text, for the tests and the fuzzer. */
#ifndef TG_TESTS_IO_JINJA_RENDERING_H
#define TG_TESTS_IO_JINJA_RENDERING_H

#include "io/jinja/jinja.h"

/* `variables` is an object or NULL, and the date is 3 February 2001. The result is a string that
 * the caller frees; NULL on an error. `step_limit` replaces the usual one unless it is 0. */
json_t *render_source(const char *source, size_t size, const json_t *variables, int64_t step_limit);

#endif
