add_library(test_jinja_support STATIC rendering.c)
target_link_libraries(test_jinja_support PUBLIC tilegrad_static)

tilegrad_test(io_jinja test_jinja.c)
target_link_libraries(test_io_jinja PRIVATE test_jinja_support test_files_support)
target_compile_definitions(test_io_jinja PRIVATE CASES_FILE="${CMAKE_CURRENT_SOURCE_DIR}/cases.json")

add_executable(apply_templates apply_templates.c)
target_link_libraries(apply_templates PRIVATE test_jinja_support)
