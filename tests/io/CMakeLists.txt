foreach(name mapping npy idx safetensors dlpack tokens tokenizer)
    tilegrad_test(io_${name} test_${name}.c)
    target_link_libraries(test_io_${name} PRIVATE test_files_support)
endforeach()
