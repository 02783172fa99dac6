core_group(plans test_prepared_plans.c)
core_group(printing test_printing.c)
core_group(tensors test_tensors.c)
core_group(threads test_threads.c)
