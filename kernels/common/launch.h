// What every kernel shares with the host (pivotsolve/runtime/plan.py).
//
// A kernel takes its buffers, then one Job struct made of longs and Views. A Job starts with
// `first_group`, because the host cuts a long launch into several short ones. Every buffer but the status
// is reached through a View, since temporaries share one workspace.
#include "common/atomics.h"

#define ITEM ((int)get_local_id(0) & 1023)  // known to be small, so dividing it is a plain shift
#define EARLY_GROUP(job) ((uint)get_group_id(0) + (uint)(job).first_group)
#define GROUP(job) (await_earlier_launches() + EARLY_GROUP(job))
#define RARELY(condition) __builtin_expect(condition, 0)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

// Under CUDA, from compute capability 9.0, a kernel starts while the one before it still runs. It waits here, before
// it touches global memory: as a rule by way of GROUP, on which every address depends. Returns 0.
INLINE uint await_earlier_launches(void) {
    uint zero = 0;
#if __CUDA_ARCH__ >= 900
    __asm__ volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" : "+r"(zero) :: "memory");
#endif
    return zero;
}

// A batch of matrices inside a buffer: entry (member, i, j) is at
// offset + member * batch_stride + i * row_stride + j * col_stride, in elements. Strides may be zero or negative.
typedef struct {
    long offset, batch_stride, row_stride, col_stride;
} View;

INLINE long at(View v, long member, long i, long j) {
    return v.offset + member * v.batch_stride + i * v.row_stride + j * v.col_stride;
}

// Whether consecutive work-items should walk along a row of `v` rather than down a column.
INLINE bool rows_are_dense(View v) { return abs(v.col_stride) <= abs(v.row_stride); }

// Unrolled loads step a pointer and avoid conditions. NVIDIA's compiler puts the whole 64-bit address
// calculation under each load's condition, at about 18 instructions a load.

// The words of a call's status buffer. They start at zero and are written only when there is news.
enum { SINGULAR, NOT_FINITE, ILL_CONDITIONED, INACCURATE, TIMED_OUT, LARGEST_TEAM, BAD_PIVOT, FIRST_ILL_CONDITIONED };

INLINE void report(global uint *status, int word) {
#ifdef __CUDACC__  // the status may lie on the host, where an atomic has to wait for the bus and a store does not
    *(volatile uint *)(status + word) = 1;
#else
    device_or(status + word, 1);
#endif
}
