add_library(test_handwritten_traces STATIC handwritten_traces.c)
target_link_libraries(test_handwritten_traces PUBLIC test_command_support)

foreach(name analysis bad_traces tracing plan setup)
    tilegrad_test(report_${name} test_${name}.c)
    target_link_libraries(test_report_${name} PRIVATE test_handwritten_traces)
endforeach()
target_link_libraries(test_report_tracing PRIVATE kernel_hooks)

python_test(report_page test_page.py $<TARGET_FILE:tilegrad_command>)
