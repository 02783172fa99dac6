/* Makes the allocations of our own code fail, on any thread. They are numbered from 1. */
#ifndef TG_TESTS_PRODUCT_ALLOCATION_FAILING_ALLOCATORS_H
#define TG_TESTS_PRODUCT_ALLOCATION_FAILING_ALLOCATORS_H

#include <stdbool.h>

/* A survey lets every allocation succeed, and notes its kind, which is its chain of callers.
 * Afterwards is_first_of_its_kind tells whether an allocation was the first of that kind. */
void begin_survey(void);
bool is_first_of_its_kind(int number);

/* Makes the allocation of this number fail and, if the shortage lasts, all that follow. */
void begin_shortage(int number, bool lasts);

/* Ends a survey or a shortage, and returns how many allocations were asked for in it. */
int stop_counting(void);

#endif
