/* Copies of this take the places of NVIDIA's libraries in test_libraries.c, which calls none of
 * them. */
const char cublasLtCreate, cudnnCreate, nvrtcCreateProgram;
