// Copying a block from global to local memory: asynchronously from Ampere on, and otherwise through registers.
#include "common/launch.h"

#define ASYNC_COPY (PTX >= 80)
#define VECTOR_LENGTH (16 / SCALAR_BYTES)

typedef struct ALIGNED {
    scalar at[VECTOR_LENGTH];
} Vector;

// Starts copying an aligned vector of 16 bytes: `count` entries, then zeros.
INLINE void copy_async(local scalar *to, global const scalar *from, int count) {
#if ASYNC_COPY
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :: "r"(shared_address(to)), "l"(from), "r"(count * SCALAR_BYTES) : "memory");
#else
    UNROLL for (int e = 0; e < VECTOR_LENGTH; e++) to[e] = e < count ? from[e] : ZERO;
#endif
}

// The same for one entry.
INLINE void copy_entry_async(local scalar *to, global const scalar *from) {
#if ASYNC_COPY
    __asm__ volatile("cp.async.ca.shared.global [%0], [%1], %2;" :: "r"(shared_address(to)), "l"(from), "n"(SCALAR_BYTES));
#else
    *to = *from;
#endif
}

// Or a zero in its place.
INLINE void copy_entry_or_zero_async(local scalar *to, global const scalar *from, bool exists) {
#if ASYNC_COPY
    __asm__ volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                     :: "r"(shared_address(to)), "l"(from), "n"(SCALAR_BYTES), "r"(exists ? SCALAR_BYTES : 0) : "memory");
#else
    *to = exists ? *from : ZERO;
#endif
}

// Asks for the line at an address to be brought into the device's cache.
INLINE void prefetch_line(global const scalar *address) {
#if PTX
    __asm__ volatile("prefetch.global.L2 [%0];" :: "l"(address));
#endif
}

// COPY_COMMIT closes a batch of copies. COPY_WAIT waits until this work-item has at most `batches` in flight.
#if ASYNC_COPY
#define COPY_COMMIT() __asm__ volatile("cp.async.commit_group;" ::: "memory")
#define COPY_WAIT(batches) __asm__ volatile("cp.async.wait_group %0;" :: "n"(batches) : "memory")
#else
#define COPY_COMMIT()
#define COPY_WAIT(batches)
#endif

// Copies a height x width block; entries outside `rows` x `cols` become zero. `aligned`: every row is
// contiguous and starts on a 16-byte boundary. A macro, so that the loop's length is known to unroll it.
#define FETCH_BLOCK(to, pitch, height, width, from, v, rows, cols, aligned)                              \
    if (aligned) {                                                                                       \
        enum { across_ = (width) / VECTOR_LENGTH, down_ = THREADS / across_, turns_ = ((height) - 1) / down_ + 1 }; \
        int i_ = ITEM / across_, j_ = ITEM % across_ * VECTOR_LENGTH, count_ = clamp((cols) - j_, 0, VECTOR_LENGTH);   \
        global const scalar *from_ = (from) + i_ * (v).row_stride + j_;                                         \
        local scalar *to_ = (to) + i_ * (pitch) + j_;                                                    \
        if (down_ > (height) && i_ >= (height)) {                                                        \
        } else if (ASYNC_COPY || count_ < VECTOR_LENGTH) {                                                      \
            UNROLL for (int t_ = 0; t_ < turns_; t_++, from_ += down_ * (v).row_stride)                         \
                copy_async(to_ + t_ * down_ * (pitch), from_, i_ + t_ * down_ < (rows) ? count_ : 0);    \
        } else { /* all the loads are in flight before the first store waits for one */                  \
            Vector held_[turns_];                                                                        \
            UNROLL for (int t_ = 0; t_ < turns_; t_++, from_ += down_ * (v).row_stride)                         \
                held_[t_] = vector_or_zeros(from_, i_ + t_ * down_ < (rows));                            \
            UNROLL for (int t_ = 0; t_ < turns_; t_++) *(local Vector *)(to_ + t_ * down_ * (pitch)) = held_[t_]; \
        }                                                                                                \
    } else {                                                                                             \
        fetch_strided(to, pitch, height, width, from, v, rows, cols);                                    \
    }

INLINE Vector vector_or_zeros(global const scalar *from, bool exists) {
    Vector vector;
    UNROLL for (int e = 0; e < VECTOR_LENGTH; e++) vector.at[e] = ZERO;
    if (exists) vector = *(global const Vector *)from;
    return vector;
}

// Consecutive work-items walk along a row, or down a column if those are the dense ones.
INLINE void fetch_strided(local scalar *to, const int pitch, int height, const int width, global const scalar *from,
                          View v, int rows, int cols) {
    const int down = THREADS / width;
    int i = rows_are_dense(v) ? ITEM / width : ITEM % down, j = rows_are_dense(v) ? ITEM % width : ITEM / down;
    from += i * v.row_stride + j * v.col_stride;
    to += i * pitch + j;
    rows = (j < cols ? rows : 0) - i;
    if (down <= height || i < height) _Pragma("unroll 16") for (int top = 0; top < height; top += down, from += down * v.row_stride)
        copy_entry_or_zero_async(to + top * pitch, from, top < rows);
}
