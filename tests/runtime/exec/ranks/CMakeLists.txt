# The command again, with the one file that knows of MPI compiled as if there were none.
add_executable(tilegrad-without-mpi ${PROJECT_SOURCE_DIR}/runtime/exec/ranks/join.c)
target_link_libraries(tilegrad-without-mpi PRIVATE tilegrad_command_objects tilegrad_static)
tilegrad_test(ranks_refusal test_refusal.c)
target_link_libraries(test_ranks_refusal PRIVATE test_command_support)
target_compile_definitions(test_ranks_refusal PRIVATE WITHOUT_MPI="$<TARGET_FILE:tilegrad-without-mpi>")
add_dependencies(test_ranks_refusal tilegrad-without-mpi)
tilegrad_test(ranks_locations test_locations.c)
tilegrad_test(ranks_tree test_tree.c)

if(TILEGRAD_HAS_MPI AND MPIEXEC_EXECUTABLE)
    execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE launcher ERROR_QUIET)
endif()
if(NOT launcher MATCHES "Open MPI|OpenRTE")
    skipped_test(ranks "Open MPI")
    return()
endif()

set(scripts ${PROJECT_SOURCE_DIR}/tests/support/mpi)
add_executable(test_ranks_library test_library.c)
target_link_libraries(test_ranks_library PRIVATE test_files_support)
add_executable(test_ranks_command test_command.c)
target_link_libraries(test_ranks_command PRIVATE test_command_support)
target_compile_definitions(test_ranks_command PRIVATE SCRIPTS="${scripts}")

set(environment ENVIRONMENT TILEGRAD_TEST_MPIRUN=${MPIEXEC_EXECUTABLE} ${mpi_environment})
command_test(ranks_library COMMAND ${scripts}/launch.sh -n 3 $<TARGET_FILE:test_ranks_library>
             ${environment})
command_test(ranks_graphs COMMAND ${scripts}/launch.sh -n 3 $<TARGET_FILE:test_graphs> 25
             ${environment} TILEGRAD_TEST_CONFIGURATION=split)
foreach(count 2 3)
    command_test(ranks_tokenize_${count} COMMAND ${scripts}/launch.sh -n ${count}
                 $<TARGET_FILE:test_train_tokenize> ${environment})
endforeach()
command_test(ranks_command COMMAND test_ranks_command $<TARGET_FILE:tilegrad_command> ${environment})
command_test(ranks_many COMMAND test_ranks_command $<TARGET_FILE:tilegrad_command> --many ${environment})
python_test(ranks_sites ${PROJECT_SOURCE_DIR}/tests/product/jobs/test_sites.py Ranks
            ${environment} TILEGRAD=$<TARGET_FILE:tilegrad_command>)
python_test(ranks_records ${PROJECT_SOURCE_DIR}/tests/product/jobs/test_records.py Ranks
            ${environment} TILEGRAD=$<TARGET_FILE:tilegrad_command>)
python_test(ranks_placements ${PROJECT_SOURCE_DIR}/tests/product/jobs/test_placements.py Ranks
            ${environment} TILEGRAD=$<TARGET_FILE:tilegrad_command>)

# The MPI module's code, linked into a test. Where the hooks are given another name, the linker finds
# none, as in a site's own StarPU.
function(polling_test name)
    set(ranks ${PROJECT_SOURCE_DIR}/runtime/exec/ranks)
    add_executable(test_${name} test_polling.c ${ranks}/polling_mpi.c ${ranks}/transport_mpi.c)
    target_link_libraries(test_${name} PRIVATE tilegrad_static PkgConfig::STARPU_MPI MPI::MPI_C PkgConfig::CMOCKA)
    target_link_options(test_${name} PRIVATE LINKER:--wrap=sem_clockwait,--wrap=dl_iterate_phdr)
    target_compile_definitions(test_${name} PRIVATE ${ARGN})
    command_test(${name} COMMAND ${scripts}/launch.sh -n 1 $<TARGET_FILE:test_${name}> ${environment})
endfunction()
polling_test(ranks_polling_redirected HAS_HOOKS=false starpu_mpi_set_polling_hooks=absent_hooks)
if(use_site_starpu)
    skipped_test(ranks_polling_hooked "our patched StarPU")
else()
    polling_test(ranks_polling_hooked HAS_HOOKS=true)
endif()

if(TILEGRAD_HAS_EMULATOR)
    command_test(ranks_emulated COMMAND test_ranks_command $<TARGET_FILE:tilegrad-emulated> --gpus
                 ${environment} TILEGRAD_EMULATED_GPUS=4 ${emulated_environment})
    python_test(ranks_homes ${PROJECT_SOURCE_DIR}/tests/product/jobs/test_homes.py Ranks ${environment}
                TILEGRAD=$<TARGET_FILE:tilegrad-emulated> TILEGRAD_EMULATED_GPUS=2 ${emulated_environment})
endif()
