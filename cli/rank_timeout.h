/* How long the command waits for another rank. */
#ifndef TG_CLI_RANK_TIMEOUT_H
#define TG_CLI_RANK_TIMEOUT_H

#include <tilegrad/base.h>

/* Call it before tg_init. From then on a long wait for another rank is logged, and one that passes
 * its limit ends the process. `name` starts those lines. `time_limit` is that of --time-limit,
 * after which a silent rank is given less time. */
tg_status tg_limit_waits_for_ranks(const char *name, int64_t time_limit);

#endif
