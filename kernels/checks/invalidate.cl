// Turns what is no solution into NaN, for calls that do not raise or do not wait. A work-item takes a column.
//
// A column is no solution if a team timed out, if its matrix is singular, or if its first row is not finite. That
// row is solved last, so any NaN or inf in the factors or in that column of b has reached it.
// `info` may be null, and so is `status` where no time-out can happen.
#include "common/launch.h"

typedef struct {
    long first_group;
    View x, info;
    long batch_count, rows, cols;
    long solutions;  // 0: x holds factors, and only a time-out counts
} Job;

KERNEL invalidate(global scalar *x, global const int *info, global const uint *status, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / job.cols;
    if (member >= job.batch_count) return;
    x += at(job.x, member, 0, index - member * job.cols);
    bool lost = status && status[TIMED_OUT];
    if (job.solutions) lost |= !is_finite(*x) | (info && info[at(job.info, member, 0, 0)]);
    for (long i = 0; i < (lost ? job.rows : 0); i++) x[i * job.x.row_stride] = NOT_A_NUMBER;
}
