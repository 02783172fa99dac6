if(NOT TILEGRAD_HAS_CUDA)
    return()
endif()

# scripts/gpu-check.sh runs these on a card.
add_executable(test_gpu_training test_training.c)
add_executable(test_gpu_benchmark benchmark.c)
target_link_libraries(test_gpu_training PRIVATE test_command_support)
target_link_libraries(test_gpu_benchmark PRIVATE test_command_support)

# Each suite becomes one object that shows only its main function, so that no two names clash.
add_executable(test_gpu_suites bundled_suites.c)
target_link_libraries(test_gpu_suites PRIVATE test_support tilegrad_static)
set(suites "")
foreach(name ops core gpu_kernels gpu_attention gpu_chains)
    add_custom_command(OUTPUT ${name}.o DEPENDS ${name}_suite $<TARGET_OBJECTS:${name}_suite>
                       COMMAND ${CMAKE_LINKER} -r -o ${name}.o $<TARGET_OBJECTS:${name}_suite>
                       COMMAND ${CMAKE_OBJCOPY} --redefine-sym main=main_of_${name}
                               --keep-global-symbol=main_of_${name} ${name}.o
                       COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(test_gpu_suites PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
    string(APPEND suites "SUITE(${name})")
endforeach()
target_compile_definitions(test_gpu_suites PRIVATE "SUITES=${suites}")

if(NOT TILEGRAD_HAS_EMULATOR)
    return()
endif()

foreach(name failures grouping)
    emulated_program(test_gpu_${name}-emulated SOURCES test_${name}.c LIBRARIES test_support)
endforeach()
emulated_test(failures 2 test_gpu_failures-emulated)
emulated_test(grouping 8 test_gpu_grouping-emulated)
emulated_test(training 16 test_gpu_training $<TARGET_FILE:tilegrad-emulated> 16)
emulated_test(gpu_check 1 ${CMAKE_CURRENT_SOURCE_DIR}/test_gpu_check.sh ${PROJECT_BINARY_DIR})
