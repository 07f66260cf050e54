// Turns a sequence of swaps into a permutation: order[i] is the row of A that ends up as row i.
// Each work-item follows one row back through the swaps.
#include "common/pivot.h"

typedef struct {
    long first_group;
    View order, piv;
    long batch_count, rows, count, pivot_base;
    long inverse;  // order[row] = i instead
} Job;

KERNEL row_order(global int *order, global const int *piv, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / job.rows;
    if (member >= job.batch_count) return;
    int i = index - member * job.rows, row = i;
    piv += at(job.piv, member, 0, 0);
    _Pragma("unroll 64") for (int j = job.count - 1; j >= 0; j--) row = after_swap(row, j, (uint)piv[j * job.piv.row_stride] - (uint)job.pivot_base);
    row = clamp(row, 0, (int)job.rows - 1);
    order[at(job.order, member, job.inverse ? row : i, 0)] = job.inverse ? i : row;
}
