core_group(training test_loops.c)
