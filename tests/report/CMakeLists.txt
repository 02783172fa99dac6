add_library(test_paper STATIC paper.c)
target_link_libraries(test_paper PUBLIC test_command_support)

foreach(name analysis bad_traces tracing plan)
    tilegrad_test(report_${name} test_${name}.c)
    target_link_libraries(test_report_${name} PRIVATE test_paper)
endforeach()

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
    add_test(NAME report_page COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check_page.py
                                      $<TARGET_FILE:tilegrad_command>)
else()
    add_test(NAME report_page COMMAND sh -c "echo 'there is no Python'; exit 77")
endif()
set_tests_properties(report_page PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
