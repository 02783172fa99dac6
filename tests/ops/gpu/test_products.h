/* The group of test_products.c, which the main function of test_kernels.c runs. */
#ifndef TG_TESTS_OPS_GPU_TEST_PRODUCTS_H
#define TG_TESTS_OPS_GPU_TEST_PRODUCTS_H

/* Returns an exit status. */
int test_products(void);

#endif
