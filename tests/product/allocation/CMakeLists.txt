# The linker sends our own calls of these to failing_allocators.c. Other libraries' calls are untouched.
set(allocators malloc calloc realloc reallocarray posix_memalign strdup strndup asprintf vasprintf
               tsearch scandir fopen open_memstream mmap pthread_create
               starpu_malloc starpu_malloc_on_node starpu_malloc_on_node_flags)
list(TRANSFORM allocators PREPEND LINKER:--wrap=)

tilegrad_test(allocation failing_allocators.c programs.c test_allocation.c
              "$<FILTER:$<TARGET_OBJECTS:tilegrad_command_objects>,EXCLUDE,cli/main\\.c\\.o$>")
target_link_libraries(test_allocation PRIVATE test_command_support)
target_link_options(test_allocation PRIVATE ${allocators} LINKER:--wrap=fsync)
