# Runs test_NAME.py on the command. Any further arguments choose among the script's classes.
function(job_test name)
    python_test(jobs_${name} test_${name}.py ${ARGN} ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>)
endfunction()

foreach(name address_space data_files ends inputs slurm stopping stored weights)
    job_test(${name})
endforeach()
job_test(resume OnCores Folder)
job_test(sites Memory Scripts Locks OneTask)
job_test(durability Kills Faults Disk)

if(TILEGRAD_HAS_EMULATOR)
    set(environment ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad-emulated> TILEGRAD_EMULATED_GPUS=2
                    ${emulated_environment})
    python_test(emulated_resume test_resume.py OnGpus ${environment})
    python_test(emulated_kills test_durability.py KillsOnGpus ${environment})
    set_property(TEST jobs_slurm APPEND PROPERTY ENVIRONMENT TILEGRAD_EMULATED=$<TARGET_FILE:tilegrad-emulated>)
endif()
if(TILEGRAD_HAS_MPI)
    set_property(TEST jobs_slurm APPEND PROPERTY ENVIRONMENT TILEGRAD_HAS_MPI=1 ${mpi_environment})
endif()
