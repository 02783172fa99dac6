file(GLOB sources CONFIGURE_DEPENDS runtime/*.c kernels/*.c libraries/*.c)
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT CUDNN_INCLUDE_DIR)
    list(FILTER sources EXCLUDE REGEX "/(cudnn_[a-z]+|convolution)\\.c$")
endif()

# Objects and not an archive, so that a program defines every call that StarPU makes.
add_library(tilegrad_emulator_objects OBJECT ${sources})
set_target_properties(tilegrad_emulator_objects PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(tilegrad_emulator_objects PRIVATE tilegrad_settings)
target_include_directories(tilegrad_emulator_objects BEFORE PRIVATE .)
target_include_directories(tilegrad_emulator_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                           $<$<BOOL:${CUDNN_INCLUDE_DIR}>:${CUDNN_INCLUDE_DIR}>)
target_compile_options(tilegrad_emulator_objects PRIVATE -ftls-model=initial-exec
                       -fno-semantic-interposition)
# The inner loops stay fast in every build. Sanitizers could not follow the fibers' stacks either.
set_source_files_properties(kernels/access.c kernels/tensor_cores.c kernels/threads.c libraries/arrays.c
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
set(nvrtc_settings EMU_COMPILER="${CMAKE_CXX_COMPILER}" EMU_INCLUDE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/include"
                   EMU_KERNEL_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/compiled")
set_source_files_properties(libraries/nvrtc.c PROPERTIES COMPILE_DEFINITIONS "${nvrtc_settings}")

add_library(tilegrad_emulator INTERFACE)
target_link_libraries(tilegrad_emulator INTERFACE tilegrad_emulator_objects
                      $<TARGET_OBJECTS:tilegrad_emulator_objects> Threads::Threads ${CMAKE_DL_LIBS} m)
# A program with kernels is linked as C++, which would lose the sanitizers that C was given.
string(REGEX MATCHALL "-fsanitize=[^ ]+" sanitizers "${CMAKE_C_FLAGS}")
target_link_options(tilegrad_emulator INTERFACE ${sanitizers} "LINKER:--export-dynamic-symbol=cu*")

# The library again, with its kernels compiled for the host, and the command on top of it.
tilegrad_emulated_objects(tilegrad_emulated_kernels ${cuda_sources})
add_library(tilegrad_emulated STATIC ${library_objects} $<TARGET_OBJECTS:tilegrad_emulated_kernels>)
target_link_libraries(tilegrad_emulated PUBLIC tilegrad_settings)
add_executable(tilegrad-emulated)
target_link_libraries(tilegrad-emulated PRIVATE tilegrad_command_objects tilegrad_emulated tilegrad_emulator)
