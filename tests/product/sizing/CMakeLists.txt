set(environment ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>)
python_test(sizing_on_cores test_verdict.py OnCores ${environment})

if(TILEGRAD_HAS_SIMULATOR)
    python_test(sizing_verdict test_verdict.py Simulated ${environment})
    python_test(sizing_figures test_figures.py ${environment})
else()
    skipped_test(sizing_verdict SimGrid)
    skipped_test(sizing_figures SimGrid)
endif()

if(TILEGRAD_HAS_EMULATOR)
    python_test(emulated_sizing test_verdict.py OnGpus ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad-emulated>
                TILEGRAD_EMULATED_GPUS=2 ${emulated_environment})
endif()
