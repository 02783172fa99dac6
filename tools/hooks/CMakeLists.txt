# The object goes straight into each program that links this, however indirectly. From an archive, the
# linker would not take it for a program that sets no hook, though the library then needs it.
add_library(kernel_hooks_object OBJECT kernel_hooks.c)
target_link_libraries(kernel_hooks_object PRIVATE tilegrad_settings)
add_library(kernel_hooks INTERFACE)
target_link_libraries(kernel_hooks INTERFACE $<TARGET_OBJECTS:kernel_hooks_object>)
target_link_options(kernel_hooks INTERFACE LINKER:--wrap=tg_run_kernel)
add_dependencies(kernel_hooks kernel_hooks_object)
