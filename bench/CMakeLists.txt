set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/bench)

add_executable(bench_chain chain.c)
set_target_properties(bench_chain PROPERTIES OUTPUT_NAME chain)
target_link_libraries(bench_chain PRIVATE tilegrad_static)
