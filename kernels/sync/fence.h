// How one work-group makes its writes visible to another inside a launch.
//
//   FENCE   FENCE_PTX      NVIDIA's device-scope fence
//           FENCE_C11      OpenCL 2's acquire/release fence at device scope
//           FENCE_ATOMICS  no such fence: all shared data goes through atomics, which bypass caches
//           FENCE_WEAK     wrong on purpose, to show that the stress test can fail
//
// mem_fence(CLK_GLOBAL_MEM_FENCE) alone will not do: on NVIDIA it orders nothing between groups.
#include "common/launch.h"

#define FENCE_PTX 0
#define FENCE_C11 1
#define FENCE_ATOMICS 2
#define FENCE_WEAK 3

INLINE void device_fence(void) {
#if FENCE == FENCE_PTX && PTX >= 70
    __asm__ volatile("fence.acq_rel.gpu;" ::: "memory");
#elif FENCE == FENCE_PTX
    __asm__ volatile("membar.gl;" ::: "memory");
#elif FENCE == FENCE_C11
    atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device);
#else
    mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
}

// Reads a word that another group may be writing at this moment.
INLINE uint peek(global uint *word) {
#if FENCE == FENCE_PTX
    return *(volatile global uint *)word;
#elif FENCE == FENCE_C11
    return atomic_load_explicit(ATOMIC(word), RELAXED);
#else
    return device_or(word, 0);
#endif
}

// Data that one group writes before a grid barrier and another reads after it.
INLINE void device_store(global uint *word, uint value) {
#if defined(FAULT_LOST_WRITES) && FENCE != FENCE_WEAK  // for tests of the self-test
#elif FENCE == FENCE_ATOMICS
    device_exchange(word, value);
#else
    *word = value;
#endif
}

INLINE uint device_load(global uint *word) { return FENCE == FENCE_ATOMICS ? device_or(word, 0) : *word; }
