include(../support/suite.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.c rows/*.c)
tilegrad_suite(ops ${sources})
foreach(isa IN LISTS instruction_sets)
    tilegrad_suite_test(ops_${isa} ops)
    set_tests_properties(ops_${isa} PROPERTIES ENVIRONMENT TILEGRAD_ISA=${isa})
endforeach()
