/* Uses of the library that no command makes. Each prints its results, and goes on past any error.
 */
#ifndef TG_TESTS_PRODUCT_ALLOCATION_PROGRAMS_H
#define TG_TESTS_PRODUCT_ALLOCATION_PROGRAMS_H

void start_and_stop(void);

/* These need the workers. */
void differentiate_and_print(void);
void prepare_and_execute(void);
void join_many_tensors(void);
void exchange_tensors(void);
void save_and_load_a_module(void);

#endif
