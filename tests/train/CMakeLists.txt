file(GLOB_RECURSE train_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/train/*.c)
tilegrad_test(train_loop test_loop.c ${train_sources})
target_link_libraries(test_train_loop PRIVATE test_files_support)
target_link_options(test_train_loop PRIVATE LINKER:--wrap=tg_peak_flops)

tilegrad_test(train_pace test_pace.c ${PROJECT_SOURCE_DIR}/train/job/pace.c)

tilegrad_test(train_packing test_packing.c ${PROJECT_SOURCE_DIR}/train/data/packing.c
              ${PROJECT_SOURCE_DIR}/train/data/mixing.c)
target_link_libraries(test_train_packing PRIVATE test_files_support)
