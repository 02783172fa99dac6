if(NOT TILEGRAD_HAS_EMULATOR)
    skipped_test(count "the emulator")
    return()
endif()

emulated_program(tilegrad-audited SOURCES audit.c LIBRARIES tilegrad_command_objects count_witness)
emulated_program(test_ops-audited SOURCES audit.c LIBRARIES ops_suite test_support count_witness)
target_compile_definitions(test_ops-audited PRIVATE AUDITS_OP_HARNESS)
foreach(program tilegrad-audited test_ops-audited)
    target_link_options(${program} PRIVATE LINKER:--wrap=tg_own_workspace)
endforeach()

foreach(name budgets audited_steps)
    add_executable(test_count_${name} test_${name}.c model_configs.c)
    target_link_libraries(test_count_${name} PRIVATE test_command_support)
endforeach()

set(environment ENVIRONMENT STARPU_WORKERS_NOBIND=1 TILEGRAD_EMULATED_GPUS=2
                TILEGRAD_TEST_CONFIGURATION=gpu-whole)
set(simulating_command "")
if(TILEGRAD_HAS_SIMULATOR)
    set(simulating_command $<TARGET_FILE:tilegrad_command>)
endif()
command_test(count_budgets COMMAND test_count_budgets $<TARGET_FILE:tilegrad_counter> ${simulating_command}
             ${environment})
command_test(count_audited_steps COMMAND test_count_audited_steps $<TARGET_FILE:tilegrad-audited>
             ${environment})
command_test(count_audited_ops COMMAND test_ops-audited ${environment})

if(TARGET CUDA::nvrtc)
    python_test(count_machine_code test_machine_code.py ENVIRONMENT STARPU_WORKERS_NOBIND=1
                COUNTER=$<TARGET_FILE:tilegrad_counter> TILEGRAD=$<TARGET_FILE:tilegrad_command>
                NVRTC=$<TARGET_FILE:CUDA::nvrtc>)
else()
    skipped_test(count_machine_code NVRTC)
endif()
