file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
list(APPEND targets ../io/jinja/rendering.c)

# The ordinary build only runs the seeds. It compiles the rest too, for the warnings and the linter.
if(TILEGRAD_TESTS)
    tilegrad_test(fuzz_seeds test_seeds.c target.c ${targets})
    target_link_libraries(test_fuzz_seeds PRIVATE test_files_support)
    add_library(fuzzer_objects OBJECT fuzzer.c mutator.c)
    target_link_libraries(fuzzer_objects PRIVATE tilegrad_settings)
    return()
endif()

# Only the code that reads files, or acts on what was read, is instrumented.
set(sanitizers -g -O1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all)
set(patterns io/*.c nn/*.c scheduler/report/*.c simulation/hardware.c simulation/assumed.c
    scheduler/placement/*.c scheduler/planner/placed_plan.c scheduler/planner/schedule/fixed_order.c
    scheduler/trace/text_buffer.c runtime/api/pieces.c runtime/base/shape.c startup/planning.c)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB_RECURSE parsers CONFIGURE_DEPENDS ${patterns})
set_property(SOURCE ${parsers} DIRECTORY ${PROJECT_SOURCE_DIR} APPEND PROPERTY COMPILE_OPTIONS
             ${sanitizers} -fsanitize=fuzzer-no-link -fprofile-instr-generate -fcoverage-mapping)

add_executable(fuzzer fuzzer.c mutator.c target.c ${targets})
target_compile_options(fuzzer PRIVATE ${sanitizers})
target_link_options(fuzzer PRIVATE -fsanitize=address,undefined,fuzzer -fprofile-instr-generate)
target_link_libraries(fuzzer PRIVATE tilegrad_static)
