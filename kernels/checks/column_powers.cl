// The power of two of each column's largest entry, once the rows are divided by `row_powers`, which may be null.
// `slices` work-items share a column; columns are numbered through the whole batch.
#include "checks/powers.h"

typedef struct {
    long first_group;
    View powers, a, row_powers;
    long batch_count, rows, cols;
    long slices;      // a power of two that divides THREADS
    long slack;       // powers up to this size become 0
    long infinities;  // how many a column may hold; with more, or with a NaN, it gets VOID_POWER
} Job;

KERNEL column_powers(global int *powers, global const scalar *a, global const int *row_powers, Job job) {
    SHARED int partial_power[THREADS], partial_faults[THREADS];
    int slices = job.slices, width = THREADS / slices;
    bool along = job.cols > 1 && abs(job.a.col_stride) <= abs(job.a.row_stride);
    int line = along ? ITEM % width : ITEM / slices, slice = along ? ITEM / width : ITEM % slices;
    long index = (long)GROUP(job) * width + line, member = index / job.cols, j = index - member * job.cols;
    int rows = member < job.batch_count ? job.rows : 0, power = INT_MIN, faults = 0;

    a += at(job.a, member, 0, j);
    _Pragma("unroll 4") for (int i = slice; i < rows; i += slices) {
        scalar entry = a[i * job.a.row_stride];
        int divided = row_powers ? row_powers[at(job.row_powers, member, 0, i)] : 0;
        if (!is_finite(entry)) faults += isnan(real_part(entry)) || isnan(imaginary_part(entry)) ? 2 : 1;
        if (!is_zero(entry) && divided != VOID_POWER) power = max(power, power_of(entry) - divided);
    }
    partial_power[slice * width + line] = power;
    partial_faults[slice * width + line] = faults;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial results, to each column's first slice
    if (slice || !rows) return;
    for (int s = 1; s < slices; s++) {
        power = max(power, partial_power[s * width + line]);
        faults += partial_faults[s * width + line];
    }
    if (power == INT_MIN || (-job.slack <= power && power <= job.slack)) power = 0;
    powers[at(job.powers, member, 0, j)] = faults > job.infinities ? VOID_POWER : power;
}
