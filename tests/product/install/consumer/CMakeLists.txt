# A project of a user's, built from an example program and the example policy. It takes an installed
# tilegrad or, given -DREPOSITORY=URL and -DTAG=NAME, builds its own.
cmake_minimum_required(VERSION 3.25)
project(consumer C)

if(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(tilegrad GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${TAG})
    FetchContent_MakeAvailable(tilegrad)
    set(EXAMPLES ${tilegrad_SOURCE_DIR}/examples)
else()
    find_package(tilegrad 1.0 REQUIRED)
endif()

add_executable(program ${EXAMPLES}/tensors.c)
target_link_libraries(program PRIVATE tilegrad::tilegrad)

add_library(policy MODULE ${EXAMPLES}/policies/earliest_end.c)
target_link_libraries(policy PRIVATE tilegrad::policy m)

add_library(simulated MODULE ${EXAMPLES}/cholesky.c)
target_link_libraries(simulated PRIVATE tilegrad::simulated m)
