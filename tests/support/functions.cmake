# The functions with which the folders of tests/ declare their programs and their CTest entries.

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_package(Python3 3.10 COMPONENTS Interpreter)

# command_test(NAME COMMAND ... [ENVIRONMENT NAME=VALUE...] [TIMEOUT SECONDS])
# A CTest entry that runs any command. The exit status 77 reports a skip.
function(command_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" TIMEOUT "COMMAND;ENVIRONMENT")
    if(NOT test_TIMEOUT)
        set(test_TIMEOUT 600)
    endif()
    add_test(NAME ${name} COMMAND ${test_COMMAND})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${test_TIMEOUT}
                         ENVIRONMENT "${test_ENVIRONMENT}")
endfunction()

# Stands for tests that this build cannot run, so that CTest lists them as skipped and says why.
function(skipped_test name need)
    add_test(NAME ${name} COMMAND sh -c "echo 'needs ${need}'; exit 77")
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# python_test(NAME SCRIPT [ARGUMENT...] [ENVIRONMENT NAME=VALUE...])
function(python_test name script)
    if(Python3_FOUND)
        cmake_path(ABSOLUTE_PATH script)
        command_test(${name} COMMAND Python3::Interpreter -B ${script} ${ARGN})
    else()
        skipped_test(${name} "Python 3.10")
    endif()
endfunction()

# The cmocka program test_NAME, from the sources that follow, and the CTest entry NAME that runs it.
function(tilegrad_test name)
    add_executable(test_${name} ${ARGN})
    target_link_libraries(test_${name} PRIVATE tilegrad_static PkgConfig::CMOCKA)
    command_test(${name} COMMAND test_${name})
endfunction()

# A suite is a program, test_NAME, whose tests run under each configuration of configuration.h. Its
# code is the object library NAME_suite, so that it can be linked against the emulator as well.
function(tilegrad_suite name)
    add_library(${name}_suite OBJECT ${ARGN})
    target_link_libraries(${name}_suite PUBLIC test_support)
    add_executable(test_${name})
    target_link_libraries(test_${name} PRIVATE ${name}_suite test_support tilegrad_static)
endfunction()

# Adds a file to the suite test_core, and the CTest entry core_NAME that runs its group of tests. The
# group must also be listed in core_groups.h and core_main.c. An ENVIRONMENT may follow.
function(core_group name source)
    target_sources(core_suite PRIVATE ${source})
    command_test(core_${name} COMMAND test_core ${name} ${ARGN})
endfunction()

# emulated_program(NAME [SOURCES FILE...] [LIBRARIES TARGET...])
# A program whose GPUs are emulated. Call it only if TILEGRAD_HAS_EMULATOR.
function(emulated_program name)
    cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;LIBRARIES")
    add_executable(${name} ${program_SOURCES})
    target_link_libraries(${name} PRIVATE ${program_LIBRARIES} tilegrad_emulated tilegrad_emulator)
endfunction()

# What every test on emulated GPUs sets. Their workers may outnumber the cores, and so are not bound to
# any. StarPU's sub-allocator would hide an overrun from one tile into the next.
set(emulated_environment STARPU_WORKERS_NOBIND=1 STARPU_SUBALLOCATOR=0)

# The CTest entry emulated_NAME, which runs the command that follows on that many emulated GPUs.
function(emulated_test name gpus)
    command_test(emulated_${name} COMMAND ${ARGN} TIMEOUT 900 ENVIRONMENT TILEGRAD_TEST_DEVICES=gpu
                 TILEGRAD_EMULATED_GPUS=${gpus} ${emulated_environment})
endfunction()

# What every test that starts MPI sets. Under AddressSanitizer, dlopen ignores the caller's search
# path, and Open MPI frees little of what it takes.
set(mpi_environment "")
if(CMAKE_C_FLAGS MATCHES "sanitize=address")
    set(mpi_environment ASAN_OPTIONS=detect_leaks=0 LD_LIBRARY_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endif()
