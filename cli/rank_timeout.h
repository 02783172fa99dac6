/* How long the command waits for another rank. */
#ifndef TG_CLI_RANK_TIMEOUT_H
#define TG_CLI_RANK_TIMEOUT_H

#include <tilegrad/base.h>

/* Call it before tg_init. From then on a long wait is told of in the log, and one that passes its
 * limit ends the process. `name` starts those lines. `time_limit` is the job's option. */
tg_status tg_limit_waits_for_ranks(const char *name, int64_t time_limit);

#endif
