/* What `ulimit -v` and `ulimit -d` leave for tensors. They count memory that is merely mapped, such
 * as libraries and threads' stacks, and unlike a node's memory are not shared among ranks. */
#ifndef TG_RUNTIME_PLATFORM_ADDRESS_SPACE_H
#define TG_RUNTIME_PLATFORM_ADDRESS_SPACE_H

#include <stdint.h>

/* Returns the bytes that tensors may take, in a process that is about to start this many workers.
 * INT64_MAX if there is no such limit. */
int64_t tg_reserve_address_space(int workers);

/* What is left of those bytes now. Files that have been mapped since, such as data, take their
 * share. */
int64_t tg_address_space_left(void);

/* How much of it a new plan may fill. A tenth stays free for the program itself. */
int64_t tg_address_space_for_plans(void);

#endif
