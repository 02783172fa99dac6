tilegrad_test(simulation_effort test_effort.c)

if(TILEGRAD_HAS_SIMULATOR)
    python_test(simulation test_simulate.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>
                EXAMPLE_POLICY=$<TARGET_FILE:example_policy>)
    foreach(name advice bound cycle forecast frozen)
        python_test(simulation_${name} test_${name}.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>)
    endforeach()
    add_library(simulated_guest MODULE guest.c)
    target_compile_options(simulated_guest PRIVATE ${warnings})
    target_link_libraries(simulated_guest PRIVATE tilegrad::simulated)
    python_test(simulation_programs test_programs.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>
                GUEST=$<TARGET_FILE:simulated_guest> CHOLESKY=$<TARGET_FILE:example_cholesky_simulated>)
    python_test(simulation_sweep test_sweep.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>
                CHOLESKY=$<TARGET_FILE:example_cholesky_simulated>)
    python_test(simulation_sweep_page test_sweep_page.py -v ENVIRONMENT TILEGRAD=$<TARGET_FILE:tilegrad_command>
                PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/scheduler/report)
else()
    foreach(name simulation simulation_programs simulation_advice simulation_bound simulation_cycle
                 simulation_forecast simulation_frozen simulation_sweep simulation_sweep_page)
        skipped_test(${name} SimGrid)
    endforeach()
endif()
