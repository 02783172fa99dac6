# For the suites: host arrays, assertions on tensors, and the configurations. It does not link the
# library, so that a suite may take either the real one or the emulated one.
add_library(test_support STATIC array.c array_ops.c checks.c classifier.c configuration.c suite.c)
target_link_libraries(test_support PUBLIC tilegrad_settings kernel_hooks PkgConfig::CMOCKA)

add_library(test_files_support STATIC files.c)
target_link_libraries(test_files_support PUBLIC tilegrad_static PkgConfig::CMOCKA)

add_library(test_command_support STATIC command.c)
target_link_libraries(test_command_support PUBLIC test_files_support)
target_compile_definitions(test_command_support PRIVATE
                           COMMAND_PATH="$<TARGET_FILE:tilegrad_command>")
add_dependencies(test_command_support tilegrad_command)

# The folders add their groups to this suite with core_group.
tilegrad_suite(core core_main.c)
if(TILEGRAD_HAS_EMULATOR)
    emulated_program(test_core-emulated LIBRARIES core_suite test_support)
    emulated_test(core 4 test_core-emulated)
else()
    skipped_test(emulated "the CUDA toolkit, g++ and x86-64")
endif()
