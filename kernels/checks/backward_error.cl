// Two backward errors for each right-hand side. A singular matrix's solutions become NaN.
//
//   errors   what is reported: by the 1-norms of the residual and the solution, unless they pass and a row fails
//   scores   what steers refinement. From 1 upwards, the norms reach error_limit or a row reaches its row_limit.
//            Under 1, they pass, and it is the larger of their error and a share of the componentwise one.
//
// The componentwise error is the largest |b - A x| / (|A| |x| + |b|), which depends on the units of neither
// the equations nor the unknowns; with what underflow may hide, as in row_misfit. It is left out if `terms`, which
// holds ±|A| |x|, is null.
//
// `slices` work-items share a right-hand side; those are numbered through the whole batch.
#include "checks/accuracy.h"

#define COMPONENTWISE_SHARE 0.25f  // the worst of many rows lies a few times above their mean

typedef struct {
    long first_group;
    View errors, scores, norms, residual, b, x, peaks, terms, stats, info;
    long batch_count, n, columns;
    long slices;  // a power of two that divides THREADS
} Job;

// `peaks` has the largest entry of each row of A. `norms` receives the residuals' norms.
KERNEL backward_error(global real *errors, global real *scores, global real *norms, global const scalar *residual,
                      global const scalar *b, global scalar *x, global const real *peaks, global const scalar *terms,
                      global const real *stats, global const int *info, global uint *status, Job job) {
    SHARED real sizes[THREADS], sums[THREADS], smalls[THREADS], others[THREADS], components[THREADS];
    int slices = job.slices, width = THREADS / slices;
    int line = job.columns > 1 ? ITEM % width : ITEM / slices, slice = job.columns > 1 ? ITEM / width : ITEM % slices;
    long index = (long)GROUP(job) * width + line, member = index / job.columns, j = index - member * job.columns;
    int n = member < job.batch_count ? job.n : 0;
    x += at(job.x, member, 0, j);
    b += at(job.b, member, 0, j);
    residual += at(job.residual, member, 0, j);
    peaks += at(job.peaks, member, 0, 0);
    stats += at(job.stats, member, 0, 0);

    real size = 0, sum = 0, of_small = 0, of_other = 0, of_component = 0;  // the last three are the worst rows' errors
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
        real scale = terms ? magnitude(terms[at(job.terms, member, i, j)]) + magnitude(given) : 0;
        if (scale != 0) of_component = larger(of_component, fmin((magnitude(left) + n * SMALLEST_NORMAL) / scale, (real)1));
    }
    if (!finite) report(status, NOT_FINITE);
    sums[slice * width + line] = sum;
    smalls[slice * width + line] = of_small;
    others[slice * width + line] = of_other;
    components[slice * width + line] = of_component;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial results, to the first slice

    bool singular = n && info[at(job.info, member, 0, 0)];
    for (int i = slice; i < (singular ? n : 0); i += slices) x[i * job.x.row_stride] = NOT_A_NUMBER;
    if (slice || !n) return;
    for (int s = 1; s < slices; s++) {
        sum += sums[s * width + line];
        of_small = larger(of_small, smalls[s * width + line]);
        of_other = larger(of_other, others[s * width + line]);
        of_component = larger(of_component, components[s * width + line]);
    }
    real limit = error_limit(n), error = singular ? NAN : backward_error_of(sum, stats[NORM], size);
    real urgency = larger(of_small * (limit / row_limit(true, n)), of_other * (limit / row_limit(false, n)));
    urgency = larger(urgency, error);
    real score = urgency < limit ? larger(urgency, COMPONENTWISE_SHARE * of_component) : urgency / limit;
    if (!singular) judge_backward_error(status, score, n);
    real of_rows = larger(of_small, of_other / n);  // in the norms too, one row may hold all the error
    errors[at(job.errors, member, 0, j)] = error < limit && of_rows >= limit ? of_rows : error;
    scores[at(job.scores, member, 0, j)] = score;
    norms[at(job.norms, member, 0, j)] = sum;
}
