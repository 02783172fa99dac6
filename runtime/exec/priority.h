/* The planned order as StarPU priorities. StarPU silently clips those to the policy's range, and
 * its policies have ranges from two values to all of an int. */
#ifndef TG_RUNTIME_EXEC_PRIORITY_H
#define TG_RUNTIME_EXEC_PRIORITY_H

#include "runtime/exec/replay.h"

/* Reads the policy's range of priorities, once it has started. A policy that has stated no range
 * gets a wide one. */
void tg_settle_priority_range(unsigned context);

/* An earlier turn is higher, so the first tasks of a replay outrank most of those that the one
 * before has carried into it. */
int tg_priority_of_turn(const tg_replay *replay, int turn);
int tg_priority_of(const tg_submitted *submitted);

#endif
