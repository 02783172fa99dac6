/* Decides, as the workers start, which of the ops' fast paths (ops/fast_paths.h) the GPUs may
 * take. */
#ifndef TG_STARTUP_SELF_TESTS_H
#define TG_STARTUP_SELF_TESTS_H

#include <tilegrad/base.h>

/* Tests each path on each model of card. A path that fails on any is refused on all of this rank's
 * GPUs. A process remembers the results for as long as it finds the same cards. */
tg_status tg_self_test_fast_paths(void);

/* Refuses on every rank what any rank has refused, so that all make the same plans. */
tg_status tg_agree_on_fast_paths(void);

/* For tg_info: the names of the paths in use, and a line for each that failed its self-test. */
const char *tg_fast_paths_text(void);
const char *tg_failed_paths_text(void);

/* Makes the next tg_init test again. It is for tests that change an emulated card's behaviour
 * within one process. */
void tg_forget_self_tests(void);

#endif
