tilegrad_test(simulation_effort test_effort.c)

if(TILEGRAD_HAS_SIMULATOR)
    python_test(simulation test_simulate.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>
                EXAMPLE_POLICY=$<TARGET_FILE:example_policy>)
else()
    skipped_test(simulation SimGrid)
endif()
