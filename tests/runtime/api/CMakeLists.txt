core_group(plans test_prepared_plans.c)
core_group(printing test_printing.c)
core_group(tensors test_tensors.c)
core_group(threads test_threads.c)

tilegrad_test(rehearsal test_rehearsal.c)
target_link_libraries(test_rehearsal PRIVATE test_files_support)
