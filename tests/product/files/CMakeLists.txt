foreach(name limits locale text_variants)
    tilegrad_test(files_${name} test_${name}.c)
    target_link_libraries(test_files_${name} PRIVATE test_command_support)
endforeach()
