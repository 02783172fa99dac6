core_group(lifecycle test_lifecycle.c)

tilegrad_test(fork_join test_fork_join.c)
target_link_libraries(test_fork_join PRIVATE test_support)
