/* Loads cuDNN for a worker, and turns its statuses into our failures. */
#ifdef TG_WITH_CUDNN

#include "ops/cuda/cudnn.cuh"

#include "ops/cuda/launch.cuh"

bool tg_cudnn_succeeded(const tg_call *call, const tg_cudnn &dnn, cudnnStatus_t status) {
    if (status == CUDNN_STATUS_SUCCESS) return true;
    char detail[160] = "";
    dnn.cudnnGetLastErrorString(detail, sizeof detail);
    return tg_call_fail(call, TG_ERROR_DEVICE, "cuDNN failed: %s %s",
                        dnn.cudnnGetErrorString(status), detail);
}

/* A worker keeps one stream for life, so the handle is bound to it just once. */
bool tg_open_cudnn(const tg_call *call, void *shared) {
    const char *file = "libcudnn.so." TG_QUOTE(CUDNN_MAJOR);
    tg_cudnn *functions = (tg_cudnn *)shared;
    return TG_LOAD_FUNCTIONS(TG_CUDNN_FUNCTIONS) &&
           tg_cudnn_succeeded(call, *functions, functions->cudnnCreate(&functions->handle)) &&
           tg_cudnn_succeeded(call, *functions,
                              functions->cudnnSetStream(functions->handle, tg_stream_of(call)));
}

void tg_close_cudnn(void *shared) {
    tg_cudnn *dnn = (tg_cudnn *)shared;
    if (dnn->handle) dnn->cudnnDestroy(dnn->handle);
}

#endif
