/* The set-up is what made a trace or a result: the flags, options, seed, machine and variables.
 * Such files are published with papers, so it names no user, host or folder. docs/traces.md lists
 * its keys. */
#ifndef TG_SCHEDULER_TRACE_SETUP_H
#define TG_SCHEDULER_TRACE_SETUP_H

#include "scheduler/trace/descriptions.h"
#include "scheduler/trace/text_buffer.h"

#include <tilegrad/runtime.h>

/* Keeps the options and the variables, once the workers have started. `seed` gives that of the
 * default generator, which a program may set later. */
void tg_setup_start(const tg_init_options *options, const char *policy, const char *build,
                    uint64_t (*seed)(void));
void tg_setup_stop(void);

/* Appends the set-up as a JSON object. The graph lock must not be held. */
void tg_put_setup(tg_text_buffer *text, const char *before);

/* The make of a device of this machine, such as "NVIDIA H100", or "" for one of another rank that
 * is not known. */
tg_short_text tg_device_model(const tg_device *device);

#endif
