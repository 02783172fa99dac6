tilegrad_test(abi test_abi.c)
target_link_libraries(test_abi PRIVATE test_files_support)
