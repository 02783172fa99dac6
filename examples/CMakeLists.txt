# Each example sees only what a user would: the public headers and the shared library.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/examples)

add_custom_target(examples)
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(example_${name} ${source})
    set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
    target_compile_options(example_${name} PRIVATE "$<$<COMPILE_LANGUAGE:C>:${warnings}>")
    target_link_libraries(example_${name} PRIVATE tilegrad::tilegrad m)
    add_dependencies(examples example_${name})
endforeach()

add_library(example_policy MODULE policies/earliest_end.c)
set_target_properties(example_policy PROPERTIES PREFIX "" OUTPUT_NAME earliest_end
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/policies)
target_compile_options(example_policy PRIVATE ${warnings})
target_link_libraries(example_policy PRIVATE tilegrad::policy m)
add_dependencies(examples example_policy)

add_library(example_cholesky_simulated MODULE cholesky.c)
set_target_properties(example_cholesky_simulated PROPERTIES PREFIX "" OUTPUT_NAME cholesky
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/programs)
target_compile_options(example_cholesky_simulated PRIVATE ${warnings})
target_link_libraries(example_cholesky_simulated PRIVATE tilegrad::simulated m)
add_dependencies(examples example_cholesky_simulated)

if(TILEGRAD_HAS_CUDA)
    foreach(name custom_op cholesky)
        target_sources(example_${name} PRIVATE ${name}.cu)
        target_compile_definitions(example_${name} PRIVATE WITH_CUDA)
        target_link_libraries(example_${name} PRIVATE CUDA::cudart stdc++)
    endforeach()
endif()
