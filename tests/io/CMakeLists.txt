foreach(name mapping npy idx safetensors dlpack tokens records parquet)
    tilegrad_test(io_${name} test_${name}.c)
    target_link_libraries(test_io_${name} PRIVATE test_files_support)
endforeach()

foreach(name tokenizer sentencepiece text_encoder seams)
    tilegrad_test(io_${name} test_${name}.c tokenizers.c)
    target_link_libraries(test_io_${name} PRIVATE test_files_support)
endforeach()

add_executable(apply_tokenizer apply_tokenizer.c)
target_link_libraries(apply_tokenizer PRIVATE tilegrad_static)

add_executable(print_records print_records.c)
target_link_libraries(print_records PRIVATE tilegrad_static)
