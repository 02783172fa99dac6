add_executable(compare_output compare.c)
target_link_libraries(compare_output PRIVATE tilegrad_settings)

set(expected ${CMAKE_CURRENT_SOURCE_DIR}/expected)
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.c)
foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_test(NAME example_${name} COMMAND compare_output ${expected}/${name}.txt $<TARGET_FILE:example_${name}>)
    set_tests_properties(example_${name} PROPERTIES TIMEOUT 600)

    if(TILEGRAD_HAS_EMULATOR)
        add_executable(example_${name}-emulated ${source})
        target_link_libraries(example_${name}-emulated PRIVATE tilegrad_emulated tilegrad_emulator)
        add_test(NAME emulated_example_${name}
                 COMMAND compare_output ${expected}/${name}.txt $<TARGET_FILE:example_${name}-emulated>)
        set_tests_properties(emulated_example_${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
                             "TILEGRAD_EMULATED_GPUS=1;STARPU_WORKERS_NOBIND=1;STARPU_SUBALLOCATOR=0")
    endif()
endforeach()

if(TILEGRAD_HAS_EMULATOR)
    tilegrad_emulated_objects(custom_op_emulated_kernel ${PROJECT_SOURCE_DIR}/examples/custom_op.cu)
    target_sources(example_custom_op-emulated PRIVATE $<TARGET_OBJECTS:custom_op_emulated_kernel>)
    target_compile_definitions(example_custom_op-emulated PRIVATE WITH_CUDA)
endif()
