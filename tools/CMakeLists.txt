set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

add_subdirectory(hooks)

if(TILEGRAD_HAS_SIMULATOR)
    add_subdirectory(explainer)
endif()

if(TILEGRAD_HAS_EMULATOR)
    add_subdirectory(emulator)
    add_subdirectory(counter)
else()
    # An empty target lets `./run count` go on to scripts/count.sh, which says what is missing.
    add_custom_target(tilegrad_counter)
endif()
