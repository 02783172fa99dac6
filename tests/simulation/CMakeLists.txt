tilegrad_test(simulation_effort test_effort.c)

if(TILEGRAD_HAS_SIMULATOR)
    python_test(simulation test_simulate.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>
                EXAMPLE_POLICY=$<TARGET_FILE:example_policy>)
    foreach(name advice bound)
        python_test(simulation_${name} test_${name}.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>)
    endforeach()
    python_test(simulation_sweep test_sweep.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>
                CHOLESKY=$<TARGET_FILE:example_cholesky_simulated>)
    python_test(simulation_sweep_page test_sweep_page.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>
                PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/scheduler/report)
else()
    foreach(name simulation simulation_advice simulation_bound simulation_sweep simulation_sweep_page)
        skipped_test(${name} SimGrid)
    endforeach()
endif()
