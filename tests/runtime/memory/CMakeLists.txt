tilegrad_test(memory_slabs test_slabs.c)

if(TILEGRAD_HAS_EMULATOR)
    emulated_program(test_gpu_memory-emulated SOURCES test_gpu_memory.c LIBRARIES test_support)
    emulated_test(gpu_memory 1 test_gpu_memory-emulated)
endif()
