/* The group of test_shared_launches.c, which the main function of test_kernels.c runs. */
#ifndef TG_TESTS_OPS_GPU_TEST_SHARED_LAUNCHES_H
#define TG_TESTS_OPS_GPU_TEST_SHARED_LAUNCHES_H

/* Returns an exit status. */
int test_shared_launches(void);

#endif
