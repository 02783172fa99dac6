set(environment ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>)
python_test(sizing_on_cores test_verdict.py OnCores ${environment})
python_test(sizing_whole_job test_whole_job.py OnCores LargeModel Sweep.test_on_cores ${environment})

if(TILEGRAD_HAS_SIMULATOR)
    python_test(sizing_verdict test_verdict.py Simulated ${environment})
    python_test(sizing_figures test_figures.py ${environment})
else()
    skipped_test(sizing_verdict SimGrid)
    skipped_test(sizing_figures SimGrid)
endif()

if(TILEGRAD_HAS_EMULATOR)
    set(environment ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad-emulated> TILEGRAD_EMULATED_GPUS=2
                    ${emulated_environment})
    python_test(emulated_sizing test_verdict.py OnGpus ${environment})
    python_test(emulated_whole_job test_whole_job.py OnGpus Sweep.test_on_gpus ${environment})
endif()
