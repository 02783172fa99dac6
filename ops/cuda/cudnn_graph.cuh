/* A graph for cuDNN's backend API: describe it once, plan it, and then launch it many times.
 *
 * Tensors have four dimensions. The first failure is kept, and later calls do nothing, so a graph
 * is written without checks and `plan` reports. Zeroed memory with `dnn` set is an empty graph. */
#ifndef TG_OPS_CUDA_CUDNN_GRAPH_CUH
#define TG_OPS_CUDA_CUDNN_GRAPH_CUH

#include "ops/cuda/cudnn.cuh"

/* A *port* is a numbered input or result of the graph, which each launch binds anew. */
constexpr int TG_GRAPH_PORTS = 16;
constexpr int TG_GRAPH_ALIGNMENT = 16; /* of every address, in bytes */

struct tg_graph_layout {
    int64_t dims[4], strides[4];
};

tg_graph_layout tg_dense_layout(int64_t a, int64_t b, int64_t rows, int64_t columns);
tg_graph_layout tg_transposed(tg_graph_layout layout);

struct tg_graph_tensor {
    cudnnBackendDescriptor_t descriptor;
    tg_graph_layout layout;
};

/* What a launch gives the graph's ports: an address, or for a scalar port a number. */
struct tg_graph_arguments {
    void *addresses[TG_GRAPH_PORTS];
    float numbers[TG_GRAPH_PORTS];
};

class tg_cudnn_graph {
  public:
    using tensor = tg_graph_tensor;

    const tg_cudnn *dnn;

    /* These declare a port in the card's memory, a port that takes a number, and an intermediate
     * tensor that cuDNN need never store. */
    tensor in_memory(int port, const tg_graph_layout &layout, cudnnDataType_t type);
    tensor scalar(int port);
    tensor between_ops(const tg_graph_layout &layout, cudnnDataType_t type = CUDNN_DATA_FLOAT);

    /* These return `result`. They compute in f32, but for a comparison. */
    tensor product(const tensor &a, const tensor &b, const tensor &result);
    tensor reduce(cudnnReduceTensorOp_t how, const tensor &x, const tensor &result);
    tensor view(const tensor &x, const tensor &result);
    tensor map_into(const tensor &result, cudnnPointwiseMode_t mode, const tensor &x,
                    const tensor &b = {}, const tensor &condition = {});

    /* These give a new tensor of x's shape. */
    tensor map(cudnnPointwiseMode_t mode, const tensor &x, const tensor &b = {},
               const tensor &condition = {});
    tensor index_along(int64_t axis, const tensor &x);

    /* Takes the first engine that cuDNN's heuristics offer that is deterministic and whose
     * workspace is within the limit. Finding none is not a failure: has_engine then says false. */
    bool plan(const tg_call *call, int64_t most_workspace);
    bool has_engine() const;

    bool launch(const tg_call *call, const tg_graph_arguments &arguments);
    void release();

  private:
    using descriptor = cudnnBackendDescriptor_t;
    enum { MOST_OPERATIONS = 32, MOST_CHOICES = 16, MOST_DESCRIPTORS = 192 };

    cudnnStatus_t status;
    descriptor descriptors[MOST_DESCRIPTORS], operations[MOST_OPERATIONS], execution;
    int descriptor_count, operation_count;
    enum { UNUSED, ADDRESS, NUMBER } ports[TG_GRAPH_PORTS];
    int64_t workspace_bytes;

    descriptor create(cudnnBackendDescriptorType_t type);
    void set(descriptor on, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
             const void *values, int64_t count = 1);
    void link(descriptor on, cudnnBackendAttributeName_t name, descriptor other);
    int64_t get(descriptor from, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                void *values, int64_t most = 1);
    descriptor finalize(descriptor finished);
    tensor describe(int64_t id, const tg_graph_layout &layout, cudnnDataType_t type);
    descriptor formula(cudnnPointwiseMode_t mode);
    tensor apply(descriptor formula, const tensor &result, const tensor &x, const tensor &b,
                 const tensor &condition);
    void append(descriptor operation);
    bool is_deterministic(descriptor choice);
    void try_engine(descriptor choice, int64_t most_workspace);
    void forgive_refusal();
};

#endif
