add_executable(compare_output compare_output.c)
target_link_libraries(compare_output PRIVATE tilegrad_settings)

# fine_tune.c needs a model, and is run in tests/cli/test_lora.c.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.c)
list(FILTER sources EXCLUDE REGEX "/fine_tune.c$")
foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    set(compare compare_output ${CMAKE_CURRENT_SOURCE_DIR}/expected/${name}.txt)
    command_test(example_${name} COMMAND ${compare} $<TARGET_FILE:example_${name}>)

    if(TILEGRAD_HAS_EMULATOR)
        emulated_program(example_${name}-emulated SOURCES ${source})
        emulated_test(example_${name} 1 ${compare} $<TARGET_FILE:example_${name}-emulated>)
    endif()
endforeach()

if(TILEGRAD_HAS_EMULATOR)
    foreach(name custom_op cholesky)
        tilegrad_emulated_objects(${name}_emulated_kernel ${PROJECT_SOURCE_DIR}/examples/${name}.cu)
        target_sources(example_${name}-emulated PRIVATE $<TARGET_OBJECTS:${name}_emulated_kernel>)
        target_compile_definitions(example_${name}-emulated PRIVATE WITH_CUDA)
    endforeach()

    emulated_program(spread_cholesky SOURCES spread_cholesky.c ${PROJECT_SOURCE_DIR}/examples/cholesky.c
                     $<TARGET_OBJECTS:cholesky_emulated_kernel>)
    target_compile_definitions(spread_cholesky PRIVATE WITH_CUDA)
    target_link_options(spread_cholesky PRIVATE LINKER:--wrap=tg_apply_in_place,--wrap=tg_init,--wrap=tg_submit)
    emulated_test(spread_cholesky 2 spread_cholesky 6 20)
endif()

# These tiles are large enough to be placed one by one.
command_test(example_cholesky_in_parallel COMMAND example_cholesky 5 160)
