// Turns what is no solution into NaN, for calls that do not raise or do not wait.
//
// `lanes` work-items take a run of `width` columns: the right-hand sides that one member was given. A run is
// void if a team timed out, if its matrix is singular, or if its first row is not finite. That row is
// solved last, so any NaN or inf in the factors or in b has reached it.
// Without `info`, x holds factors, and only a time-out counts. `status` is null where none can happen.
#include "common/launch.h"

typedef struct {
    long first_group;
    View x, info;
    long batch_count, rows, cols, width;
    long lanes;  // a power of two that divides THREADS
} Job;

KERNEL invalidate(global scalar *x, global const int *info, global const uint *status, Job job) {
    SHARED int is_void[THREADS];
    int lanes = job.lanes, lane = ITEM % lanes;
    long runs = job.cols / job.width, run = ((long)GROUP(job) * THREADS + ITEM) / lanes, member = run / runs;
    long width = member < job.batch_count ? job.width : 0;
    x += at(job.x, member, 0, run % runs * width);
    bool found = status && status[TIMED_OUT];
    if (info && width) {
        found |= info[at(job.info, member, 0, 0)] != 0;
        for (long j = lane; j < width; j += lanes) found |= !is_finite(x[j * job.x.col_stride]);
    }
    is_void[ITEM] = found;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // each finding, to the run; the row is read before it is written
    for (int other = 0; other < lanes; other++) found |= is_void[ITEM - lane + other];
    for (long e = lane; e < (found ? job.rows * width : 0); e += lanes)
        x[e / width * job.x.row_stride + e % width * job.x.col_stride] = NOT_A_NUMBER;
}
