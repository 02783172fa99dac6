# Its limits on memory are chosen for the first configuration.
core_group(memory test_training_in_less_memory.c)
set_tests_properties(core_memory PROPERTIES ENVIRONMENT_MODIFICATION TILEGRAD_TEST_CONFIGURATION=unset:)
