# The command's use of placements is tested in tests/product/jobs/test_placements.py.
tilegrad_test(placement_library test_library.c)
target_link_libraries(test_placement_library PRIVATE test_files_support)
