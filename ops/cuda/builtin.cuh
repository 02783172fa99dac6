/* NVRTC comes with no headers. For a kernel that it compiles, this one stands in for the few
 * standard ones that ours include, and for those of ours that only a host could use. */
#ifndef TG_OPS_CUDA_BUILTIN_CUH
#define TG_OPS_CUDA_BUILTIN_CUH

using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;
using int32_t = int;
using int64_t = long;

#define INT64_MAX 0x7FFFFFFFFFFFFFFFL
#define INT64_MIN (-INT64_MAX - 1)
#define INFINITY __uint_as_float(0x7F800000U)
#define NAN __uint_as_float(0x7FC00000U)

namespace std {

template <bool, typename Then, typename Otherwise> struct conditional { using type = Then; };
template <typename Then, typename Otherwise> struct conditional<false, Then, Otherwise> {
    using type = Otherwise;
};
template <bool Condition, typename Then, typename Otherwise>
using conditional_t = typename conditional<Condition, Then, Otherwise>::type;

template <typename, typename> constexpr bool is_same_v = false;
template <typename T> constexpr bool is_same_v<T, T> = true;

/* Kernels ask these only of numbers. */
template <typename T>
constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;
template <typename T> constexpr bool is_integral_v = !is_floating_point_v<T>;

} // namespace std

/* The generated source names its types, and no tg_dtype is passed to the kernel, so these numbers
 * need not match the host's. */
enum tg_dtype { TG_F32, TG_F64, TG_BF16, TG_F16, TG_I32, TG_I64, TG_U8, TG_BOOL };

#define TG_DEVICE static __device__ __forceinline__
#define TG_PARAMETER __grid_constant__ const

#endif
