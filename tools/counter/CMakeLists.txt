# The audits of tests/product/counts use the witness too.
add_library(count_witness OBJECT witness.c)
target_link_libraries(count_witness PRIVATE tilegrad_settings PUBLIC kernel_hooks)

add_executable(tilegrad_counter command.c ledger.c)
set_target_properties(tilegrad_counter PROPERTIES OUTPUT_NAME tilegrad-count)
target_link_libraries(tilegrad_counter PRIVATE count_witness tilegrad_command_objects tilegrad_emulated
                      tilegrad_emulator)
target_link_options(tilegrad_counter PRIVATE LINKER:--wrap=tg_command_train,--wrap=tg_command_plan)
