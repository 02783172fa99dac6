/* Deciding, as the workers start, which of the ops' fast paths this job's GPUs may take. */
#ifndef TG_STARTUP_SELF_TESTS_H
#define TG_STARTUP_SELF_TESTS_H

#include <tilegrad/base.h>

/* Tries each path on each model of card, and refuses on all of this rank's GPUs those that fail on
 * any. A process remembers the verdicts for as long as it finds the same cards. */
tg_status tg_self_test_fast_paths(void);

/* Refuses on every rank what any rank has refused, so that all make the same plans. */
tg_status tg_agree_on_fast_paths(void);

/* For tg_info. */
const char *tg_fast_paths_text(void);
const char *tg_failed_paths_text(void);

/* For a test that changes the cards under a running process. */
void tg_forget_self_tests(void);

#endif
