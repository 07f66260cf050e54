// The backward error of each right-hand side, from the 1-norms of its residual and its solution.
// A work-item to a right-hand side. A singular matrix's solutions become NaN.
#include "checks/accuracy.h"

typedef struct {
    long first_group;
    View errors, residuals, sizes, stats, info, x;
    long batch_count, n, columns;
} Job;

KERNEL backward_error(global real *errors, global const real *residuals, global const real *sizes, global const real *stats,
                      global const int *info, global scalar *x, global uint *status, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / job.columns, j = index - member * job.columns;
    if (member >= job.batch_count) return;
    real error = NAN;
    if (info[at(job.info, member, 0, 0)]) {
        for (int i = 0; i < job.n; i++) x[at(job.x, member, i, j)] = NOT_A_NUMBER;
    } else {
        real norm = stats[at(job.stats, member, 0, NORM)];
        error = backward_error_of(residuals[at(job.residuals, member, 0, j)], norm, sizes[at(job.sizes, member, 0, j)]);
        judge_backward_error(status, error, job.n);
    }
    errors[at(job.errors, member, 0, j)] = error;
}
