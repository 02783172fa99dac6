# The command again, with the one file that knows of MPI compiled as if there were none.
add_executable(tilegrad-without-mpi ${PROJECT_SOURCE_DIR}/runtime/exec/ranks/group.c)
target_link_libraries(tilegrad-without-mpi PRIVATE tilegrad_command_objects tilegrad_static)
tilegrad_test(ranks_refusal test_refusal.c)
target_link_libraries(test_ranks_refusal PRIVATE test_command_support)
target_compile_definitions(test_ranks_refusal PRIVATE WITHOUT_MPI="$<TARGET_FILE:tilegrad-without-mpi>")
add_dependencies(test_ranks_refusal tilegrad-without-mpi)

if(TILEGRAD_HAS_MPI AND MPIEXEC_EXECUTABLE)
    execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
endif()
if(NOT launcher MATCHES "Open MPI|OpenRTE")
    add_test(NAME ranks COMMAND sh -c "echo 'needs Open MPI'; exit 77")
    set_tests_properties(ranks PROPERTIES SKIP_RETURN_CODE 77)
    return()
endif()

add_executable(test_ranks_library test_library.c)
target_link_libraries(test_ranks_library PRIVATE test_files_support)
add_executable(test_ranks_command test_command.c)
target_link_libraries(test_ranks_command PRIVATE test_command_support)
target_compile_definitions(test_ranks_command PRIVATE SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}")

# AddressSanitizer's dlopen ignores the caller's search path, and MPI frees little of what it takes.
function(ranks_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT")
    add_test(NAME ranks_${name} COMMAND ${test_COMMAND})
    set(environment TILEGRAD_TEST_MPIRUN=${MPIEXEC_EXECUTABLE} ${test_ENVIRONMENT})
    if(CMAKE_C_FLAGS MATCHES "sanitize=address")
        list(APPEND environment ASAN_OPTIONS=detect_leaks=0 LD_LIBRARY_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
    endif()
    set_tests_properties(ranks_${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endfunction()

set(launch ${CMAKE_CURRENT_SOURCE_DIR}/launch.sh)
ranks_test(library COMMAND ${launch} -n 3 $<TARGET_FILE:test_ranks_library>)
ranks_test(graphs COMMAND ${launch} -n 3 $<TARGET_FILE:test_graphs> 25
           ENVIRONMENT TILEGRAD_TEST_CONFIGURATION=split)
ranks_test(command COMMAND test_ranks_command $<TARGET_FILE:tilegrad_command>)
find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
    ranks_test(sites COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/tests/jobs/sites.py Ranks
               ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>)
endif()
if(TILEGRAD_HAS_EMULATOR)
    ranks_test(emulated COMMAND test_ranks_command $<TARGET_FILE:tilegrad-emulated> --gpus
               ENVIRONMENT TILEGRAD_EMULATED_GPUS=4 STARPU_WORKERS_NOBIND=1 STARPU_SUBALLOCATOR=0)
endif()
