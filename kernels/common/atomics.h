// Atomics on words in global memory that other groups use too.
//
// OpenCL promises its 1.x atomics only within a work-group, so those of OpenCL 2, with device scope, are
// used where the language has them. On NVIDIA the 1.x ones are PTX's `atom`, whose scope is the device.
#include "common/scalar.h"

#if __OPENCL_C_VERSION__ == 200 || (__OPENCL_C_VERSION__ >= 300 && defined(__opencl_c_atomic_scope_device))
#define SCOPED_ATOMICS 1
#define RELAXED memory_order_relaxed, memory_scope_device
#define ATOMIC(word) ((volatile global atomic_uint *)(word))
INLINE uint device_add(global uint *word, uint value) { return atomic_fetch_add_explicit(ATOMIC(word), value, RELAXED); }
INLINE uint device_or(global uint *word, uint value) { return atomic_fetch_or_explicit(ATOMIC(word), value, RELAXED); }
INLINE void device_max(global uint *word, uint value) { atomic_fetch_max_explicit(ATOMIC(word), value, RELAXED); }
INLINE void device_exchange(global uint *word, uint value) { atomic_exchange_explicit(ATOMIC(word), value, RELAXED); }
INLINE uint device_compare_exchange(global uint *word, uint expected, uint value) {
    atomic_compare_exchange_strong_explicit(ATOMIC(word), &expected, value, memory_order_relaxed, RELAXED);
    return expected;
}
#else
#define SCOPED_ATOMICS 0
INLINE uint device_add(global uint *word, uint value) { return atomic_add(word, value); }
INLINE uint device_or(global uint *word, uint value) { return atomic_or(word, value); }
INLINE void device_max(global uint *word, uint value) { atomic_max(word, value); }
INLINE void device_exchange(global uint *word, uint value) { atomic_xchg(word, value); }
INLINE uint device_compare_exchange(global uint *word, uint expected, uint value) {
    return atomic_cmpxchg(word, expected, value);
}
#endif
