set(data ${PROJECT_SOURCE_DIR}/train/data)
set(corpora corpora.c ${PROJECT_SOURCE_DIR}/tests/io/tokenizers.c)
file(GLOB sources CONFIGURE_DEPENDS ${data}/tokenizing/*.c)
tilegrad_test(train_tokenize test_tokenize.c ${corpora} ${sources} ${data}/file_list.c)
target_link_libraries(test_train_tokenize PRIVATE test_files_support)

tilegrad_test(train_tokenize_memory test_memory.c ${corpora})
target_link_libraries(test_train_tokenize_memory PRIVATE test_command_support)
