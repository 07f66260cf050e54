// A panel's row swaps as one permutation: any row may rise to the top, and only top rows sink.
#include "common/pivot.h"

typedef struct ALIGNED {
    int pivot[WIDTH];
    int source[WIDTH];       // the row that ends up as top row j
    int destination[WIDTH];  // where top row j ends up; 0 if it stays among the top rows
} Swaps;

// Pivot j of `count`, which count rows from `first` rows above the top; with no `piv`, nothing moves.
INLINE int read_pivot(global const int *piv, long step, int count, int first, int j) {
    return piv && j < count ? piv[j * step] - first : j;
}

// It is clamped because after a time-out it is meaningless.
INLINE void write_pivot(local Swaps *swaps, int j, int pivot, int rows) { swaps->pivot[j] = max(j, min(pivot, rows - 1)); }

// Needs a barrier() after write_pivot, and another before the result is read.
INLINE void trace_swaps(local Swaps *swaps, int count, bool any) {
    // One warp follows the top rows forwards, and another the rows that end up there backwards.
    for (int task = ITEM; task < 64; task += THREADS) if (task % 32 < WIDTH) {
        int j = task % 32, row = j, last = task < 32 ? 0 : WIDTH - 1;
        if (any) UNROLL for (int s = 0; s < WIDTH; s++) row = after_swap(row, s ^ last, swaps->pivot[s ^ last]);
        if (task < 32) swaps->destination[j] = j < count && row >= count ? row : 0;
        else swaps->source[j] = row;
    }
}
