core_group(lifecycle test_lifecycle.c)
