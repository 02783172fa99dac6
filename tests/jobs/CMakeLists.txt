find_package(Python3 COMPONENTS Interpreter)

# The further arguments name a script, and any of its classes.
function(job_test name command script)
    if(Python3_FOUND AND TARGET ${command})
        add_test(NAME ${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
        set_tests_properties(${name} PROPERTIES ENVIRONMENT TILEGRAD=$<TARGET_FILE:${command}>)
    else()
        add_test(NAME ${name} COMMAND sh -c "echo 'needs Python and ${command}'; exit 77")
    endif()
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

tilegrad_test(jobs_pace test_pace.c ${PROJECT_SOURCE_DIR}/train/job/pace.c)

job_test(jobs_resume tilegrad_command resume.py OnCores Folder)
job_test(jobs_stopping tilegrad_command stopping.py)
job_test(jobs_weights tilegrad_command weights.py)
job_test(jobs_stored tilegrad_command stored.py)
job_test(jobs_ends tilegrad_command ends.py)
job_test(jobs_sites tilegrad_command sites.py Memory Scripts Locks OneTask)
job_test(jobs_address_space tilegrad_command address_space.py)
job_test(jobs_inputs tilegrad_command inputs.py)
job_test(jobs_data_files tilegrad_command data_files.py)
job_test(jobs_durability tilegrad_command durability.py Kills Faults Disk)

job_test(emulated_resume tilegrad-emulated resume.py OnGpus)
job_test(emulated_kills tilegrad-emulated durability.py KillsOnGpus)
set_property(TEST emulated_resume emulated_kills APPEND PROPERTY ENVIRONMENT
             TILEGRAD_EMULATED_GPUS=2 STARPU_WORKERS_NOBIND=1 STARPU_SUBALLOCATOR=0)

job_test(jobs_slurm tilegrad_command slurm.py)
if(TARGET tilegrad-emulated)
    set_property(TEST jobs_slurm APPEND PROPERTY ENVIRONMENT TILEGRAD_EMULATED=$<TARGET_FILE:tilegrad-emulated>)
endif()
if(TILEGRAD_HAS_MPI)
    set_property(TEST jobs_slurm APPEND PROPERTY ENVIRONMENT TILEGRAD_HAS_MPI=1)
    # As in ../ranks: Open MPI leaks, and ASan's dlopen ignores the program's own search path.
    if(CMAKE_C_FLAGS MATCHES "sanitize=address")
        set_property(TEST jobs_slurm APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=detect_leaks=0
                     LD_LIBRARY_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
    endif()
endif()
