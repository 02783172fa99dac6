include_guard()

# A program that runs under the configurations of configuration.c. Its code is the object library
# NAME_suite, so it can also be linked against another build of the library.
function(tilegrad_suite name)
    add_library(${name}_suite OBJECT ${ARGN})
    target_link_libraries(${name}_suite PUBLIC test_support)
    add_executable(test_${name})
    target_link_libraries(test_${name} PRIVATE ${name}_suite test_support tilegrad_static)
endfunction()

# One CTest entry for a suite; any further arguments go to the program.
function(tilegrad_suite_test name suite)
    add_test(NAME ${name} COMMAND test_${suite} ${ARGN})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()
