if(NOT TILEGRAD_HAS_CUDA)
    return()
endif()

# These three need a GPU. scripts/gpu-check.sh runs them on a card, and CTest on the emulator.
tilegrad_suite(gpu_kernels test_kernels.c test_products.c test_shared_launches.c)
tilegrad_suite(gpu_attention test_attention.c)
tilegrad_suite(gpu_chains test_chains.c)

tilegrad_suite(moved_to_cores test_moved_to_cores.c)
target_link_options(test_moved_to_cores PRIVATE LINKER:--wrap=tg_call_workspace)
command_test(moved_to_cores COMMAND test_moved_to_cores)

tilegrad_suite(gpu_nvrtc test_nvrtc.c)
target_link_options(test_gpu_nvrtc PRIVATE LINKER:--wrap=tg_call_fail)
if(TARGET CUDA::nvrtc)
    command_test(nvrtc COMMAND test_gpu_nvrtc)
else()
    skipped_test(nvrtc NVRTC)
endif()

# This is the oldest cuDNN that ops/attention/cudnn.cu accepts.
if(TILEGRAD_HAS_CUDNN AND cudnn_version VERSION_GREATER_EQUAL 9.15.1)
    tilegrad_suite(gpu_engines test_cudnn_engines.c)
    target_compile_definitions(gpu_engines_suite PRIVATE DRIVER_STUB="${CUDA_cuda_driver_LIBRARY}")
    target_link_options(test_gpu_engines PRIVATE "LINKER:--export-dynamic-symbol=cudnn*")
    # cuDNN unloads libraries that leak, and those cannot be named in a suppression.
    command_test(cudnn_engines COMMAND test_gpu_engines ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
else()
    skipped_test(cudnn_attention "cuDNN 9.15.1 or later")
endif()

if(NOT TILEGRAD_HAS_EMULATOR)
    return()
endif()

foreach(suite gpu_kernels gpu_chains gpu_attention)
    emulated_program(test_${suite}-emulated LIBRARIES ${suite}_suite test_support)
endforeach()
emulated_test(kernels 1 test_gpu_kernels-emulated)
emulated_test(chains 1 test_gpu_chains-emulated)

# A100, H100 with a cuDNN that has a backward engine, and a card with little shared memory.
foreach(capability 80 90 120)
    emulated_test(attention_${capability} 1 test_gpu_attention-emulated)
    set_property(TEST emulated_attention_${capability} APPEND PROPERTY ENVIRONMENT
                 TILEGRAD_EMULATED_CAPABILITY=${capability})
endforeach()
set_property(TEST emulated_attention_90 APPEND PROPERTY ENVIRONMENT TILEGRAD_EMULATED_CUDNN=92500)
if(TARGET test_gpu_engines)
    emulated_program(test_gpu_attention_paths-emulated SOURCES test_attention_paths.c LIBRARIES test_support)
    emulated_test(attention_paths 2 test_gpu_attention_paths-emulated)
    emulated_program(test_gpu_attention_self_tests-emulated SOURCES test_attention_self_tests.c
                     LIBRARIES test_support)
    target_link_options(test_gpu_attention_self_tests-emulated PRIVATE
                        LINKER:--wrap=tg_flash_forward,--wrap=tg_flash_backward,--wrap=tg_cudnn_attention)
    emulated_test(attention_self_tests 1 test_gpu_attention_self_tests-emulated)
endif()
