// Two backward errors for each right-hand side. A singular matrix's solutions become NaN.
//
//   errors   what is reported: by the 1-norms of the residual and the solution, unless they pass and a row fails
//   worst    what steers refinement: it reaches error_limit when the norms do, or any row reaches its row_limit
//
// `slices` work-items share a right-hand side; those are numbered through the whole batch.
#include "checks/accuracy.h"

typedef struct {
    long first_group;
    View errors, worst, norms, residual, b, x, peaks, stats, info;
    long batch_count, n, columns;
    long slices;  // a power of two that divides THREADS
} Job;

// `peaks` has the largest entry of each row of A. `norms` receives the residuals' norms.
KERNEL backward_error(global real *errors, global real *worst, global real *norms, global const scalar *residual,
                      global const scalar *b, global scalar *x, global const real *peaks, global const real *stats,
                      global const int *info, global uint *status, Job job) {
    SHARED real sizes[THREADS], sums[THREADS], smalls[THREADS], others[THREADS];
    int slices = job.slices, width = THREADS / slices;
    int line = job.columns > 1 ? ITEM % width : ITEM / slices, slice = job.columns > 1 ? ITEM / width : ITEM % slices;
    long index = (long)GROUP(job) * width + line, member = index / job.columns, j = index - member * job.columns;
    int n = member < job.batch_count ? job.n : 0;
    x += at(job.x, member, 0, j);
    b += at(job.b, member, 0, j);
    residual += at(job.residual, member, 0, j);
    peaks += at(job.peaks, member, 0, 0);
    stats += at(job.stats, member, 0, 0);

    real size = 0, sum = 0, of_small = 0, of_other = 0;  // the last two are the worst rows' errors
    _Pragma("unroll 8") for (int i = slice; i < n; i += slices) size += modulus(x[i * job.x.row_stride]);
    sizes[slice * width + line] = size;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial norms of x, to all its slices
    size = 0;
    for (int s = 0; s < slices; s++) size += sizes[s * width + line];

    bool finite = true;
    _Pragma("unroll 4") for (int i = slice; i < n; i += slices) {
        scalar left = residual[i * job.residual.row_stride], given = b[i * job.b.row_stride];
        real misfit = row_misfit(left, peak_with(0, given), size, n), peak = peaks[i * job.peaks.col_stride];
        finite &= is_finite(given);
        sum += modulus(left);
        real error = misfit == 0 ? 0 : misfit / peak;
        if (is_small(peak, stats[LARGEST_IN_A], n)) of_small = larger(of_small, error);
        else of_other = larger(of_other, error);
    }
    if (!finite) report(status, NOT_FINITE);
    sums[slice * width + line] = sum;
    smalls[slice * width + line] = of_small;
    others[slice * width + line] = of_other;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial results, to the first slice

    bool singular = n && info[at(job.info, member, 0, 0)];
    for (int i = slice; i < (singular ? n : 0); i += slices) x[i * job.x.row_stride] = NOT_A_NUMBER;
    if (slice || !n) return;
    for (int s = 1; s < slices; s++) {
        sum += sums[s * width + line];
        of_small = larger(of_small, smalls[s * width + line]);
        of_other = larger(of_other, others[s * width + line]);
    }
    real limit = error_limit(n), error = singular ? NAN : backward_error_of(sum, stats[NORM], size);
    real urgency = larger(of_small * (limit / row_limit(true, n)), of_other * (limit / row_limit(false, n)));
    urgency = larger(urgency, error);
    if (!singular) judge_backward_error(status, urgency, n);
    real of_rows = larger(of_small, of_other / n);  // in the norms too, one row may hold all the error
    errors[at(job.errors, member, 0, j)] = error < limit && of_rows >= limit ? of_rows : error;
    worst[at(job.worst, member, 0, j)] = urgency;
    norms[at(job.norms, member, 0, j)] = sum;
}
