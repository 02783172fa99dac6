/* Includes the file TG_TYPED_SOURCE once with `real` as float and once as double. That file names
 * its functions TYPED(name), and TG_FOR_REAL(dtype, name) picks one. */

#define real float
#define TYPED(name) name##_f32
#include TG_TYPED_SOURCE
#undef real
#undef TYPED

#define real double
#define TYPED(name) name##_f64
#include TG_TYPED_SOURCE
#undef real
#undef TYPED

#define TG_FOR_REAL(dtype, name) ((dtype) == TG_F64 ? name##_f64 : name##_f32)
