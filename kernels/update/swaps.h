// A panel's row swaps as one permutation: any row may rise to the top, and only top rows sink.
#include "common/pivot.h"

typedef struct ALIGNED {
    int pivot[WIDTH];
    int source[WIDTH];       // the row that ends up as top row j
    int destination[WIDTH];  // where top row j ends up; 0 if it stays among the top rows
} Swaps;

// Reads `count` pivots that count rows from `first` rows above the top; with no `piv`, nothing moves.
// They are clamped because after a time-out they are meaningless.
INLINE void load_swaps(local Swaps *swaps, global const int *piv, long step, int count, int first, int rows) {
    for (int j = ITEM; j < WIDTH; j += THREADS)
        swaps->pivot[j] = max(j, min(piv && j < count ? piv[j * step] - first : j, rows - 1));
}

// Needs a barrier() after load_swaps, and another before the result is read.
INLINE void trace_swaps(local Swaps *swaps, int count, bool any) {
    for (int j = ITEM; j < WIDTH; j += THREADS) {
        int from = j, to = j;
        if (any) _Pragma("unroll 8") for (int s = 0; s < WIDTH; s++) {
            to = after_swap(to, s, swaps->pivot[s]);
            from = after_swap(from, WIDTH - 1 - s, swaps->pivot[WIDTH - 1 - s]);
        }
        swaps->source[j] = from;
        swaps->destination[j] = j < count && to >= count ? to : 0;
    }
}
