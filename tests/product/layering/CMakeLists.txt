# The test reads the symbols of these objects, to see calls that no include shows.
set(objects "$<TARGET_OBJECTS:tilegrad_objects>")
if(TILEGRAD_HAS_MPI)
    list(APPEND objects "$<TARGET_OBJECTS:tilegrad_mpi>")
endif()
set(object_list ${CMAKE_CURRENT_BINARY_DIR}/objects.txt)
file(GENERATE OUTPUT ${object_list} CONTENT "$<JOIN:${objects},\n>\n")

python_test(layering test_layering.py ENVIRONMENT OBJECT_LIST=${object_list} NM=${CMAKE_NM}
            CC=${CMAKE_C_COMPILER})
