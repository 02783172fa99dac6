add_library(test_command_support STATIC command.c)
target_link_libraries(test_command_support PUBLIC test_files_support)
target_compile_definitions(test_command_support PRIVATE
                           COMMAND_PATH="$<TARGET_FILE:tilegrad_command>")
add_dependencies(test_command_support tilegrad_command)

foreach(name training data bad_input fashion_mnist)
    tilegrad_test(cli_${name} test_${name}.c)
    target_link_libraries(test_cli_${name} PRIVATE test_command_support)
endforeach()

file(GLOB_RECURSE train_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/train/*.c)
tilegrad_test(train_loop test_loop.c ${train_sources})
target_link_libraries(test_train_loop PRIVATE test_files_support)
