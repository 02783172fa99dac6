foreach(name optimizers steps)
    tilegrad_test(nn_${name} test_${name}.c)
    target_link_libraries(test_nn_${name} PRIVATE test_files_support)
endforeach()
