/* One launch for many arrays, its *members* (a multi-tensor launch). Their addresses travel in the
 * kernel's parameters, so nothing has to be copied to the card first, and each gets a range of the
 * grid's blocks. A block works on *chunks* of its array, in which its threads take consecutive
 * packs, several times over. */
#ifndef TG_OPS_CUDA_SHARED_LAUNCH_CUH
#define TG_OPS_CUDA_SHARED_LAUNCH_CUH

#include "ops/cuda/pack.cuh"

template <typename Member, int Most> struct tg_shared_launch {
    Member members[Most];
    unsigned first_blocks[Most + 1];
    int count;

    void add(const Member &member, int64_t blocks) {
        static_assert(sizeof *this <= 4096 - 32, "a kernel's parameters have only 4 KiB");
        members[count] = member;
        first_blocks[count + 1] = first_blocks[count] + (unsigned)blocks;
        count++;
    }

    tg_grid grid() const {
        return {first_blocks[count], TG_THREADS, 0};
    }
};

struct tg_launch_place {
    int member;
    unsigned block; /* among that member's */
    unsigned blocks;
};

/* Finds the member that the calling block works on, by a binary search. */
template <typename Member, int Most>
TG_DEVICE tg_launch_place tg_place_in(const tg_shared_launch<Member, Most> &launch) {
    int low = 0;
    for (int high = launch.count; high - low > 1;) {
        int middle = (low + high) / 2;
        if (launch.first_blocks[middle] <= blockIdx.x)
            low = middle;
        else
            high = middle;
    }
    unsigned first = launch.first_blocks[low];
    return {low, blockIdx.x - first, launch.first_blocks[low + 1] - first};
}

TG_DEVICE bool tg_is_aligned(const void *data) {
    return (uintptr_t)data % 16 == 0;
}

/* This thread's nth pack in the chunk at `start`, in an array of `count` elements. */
template <int N = TG_LANES>
TG_DEVICE tg_span tg_span_in_chunk(int64_t start, int nth, int64_t count) {
    int64_t offset = start + (nth * TG_THREADS + (int)threadIdx.x) * N;
    int64_t rest = count - offset;
    return {offset, 1, rest >= N ? N : rest > 0 ? (int)rest : 0};
}

/* `IsWhole` says that the chunk is aligned and ends within its array. Its loads then have no
 * branches between them, so that all are in flight at once. */
template <bool IsWhole, int N = TG_LANES, typename T>
TG_DEVICE tg_pack<T, N> tg_load_in_chunk(const T *data, tg_span span) {
    return IsWhole ? tg_load_whole<N>(data + span.offset) : tg_load<N>(data, span);
}

template <bool IsWhole, typename T, int N>
TG_DEVICE void tg_store_in_chunk(T *data, tg_span span, tg_pack<T, N> pack) {
    if constexpr (IsWhole)
        tg_store_whole(data + span.offset, pack);
    else
        tg_store(data, span, pack);
}

#endif
