// What the checks and the repair need of a band matrix. A work-item takes one row or one column; these are
// numbered through the whole batch.
#include "banded/band.h"
#include "checks/powers.h"

typedef struct {
    long first_group, count;
    Band a;
    View views[5];  // of the kernel's further arguments, in their order
    long columns;   // of b
} Job;

#define FOR_COLUMN(i, j, band) for (long i = max(j - (band).above, (long)0); i <= min(j + (band).below, (band).n - 1); i++)
#define FOR_ROW(j, i, band) for (long j = max(i - (band).below, (long)0); j <= min(i + (band).above, (band).n - 1); j++)

// The sum and the largest of each column's moduli, in two rows of `norms`. Reports NaN and inf.
KERNEL band_norms(global const scalar *a, global real *norms, global uint *status, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / job.a.n, j = index - member * job.a.n;
    if (index >= job.count) return;
    real sum = 0, peak = 0;
    FOR_COLUMN(i, j, job.a) {
        scalar entry = a[at(job.a.view, member, i, j)];
        if (!is_finite(entry)) report(status, NOT_FINITE);
        sum += modulus(entry);
        peak = larger(peak, modulus(entry));
    }
    norms[at(job.views[0], member, 0, j)] = sum;
    norms[at(job.views[0], member, 1, j)] = peak;
}

// As checks/column_powers.cl, without slack or infinities.
KERNEL band_powers(global const scalar *a, global int *powers, global const int *row_powers, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / job.a.n, j = index - member * job.a.n;
    if (index >= job.count) return;
    int power = INT_MIN;
    FOR_COLUMN(i, j, job.a) {
        scalar entry = a[at(job.a.view, member, i, j)];
        int divided = row_powers ? row_powers[at(job.views[1], member, 0, i)] : 0;
        if (!is_finite(entry)) power = VOID_POWER;
        else if (!is_zero(entry) && divided != VOID_POWER) power = max(power, power_of(entry) - divided);
    }
    powers[at(job.views[0], member, 0, j)] = power == INT_MIN ? 0 : power;
}

// Divides the rows and the columns by their powers, as `rescale` of util/copy.cl does.
KERNEL band_rescale(global const scalar *a, global scalar *out, global const int *row_powers,
                    global const int *col_powers, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / job.a.n, j = index - member * job.a.n;
    if (index >= job.count) return;
    int col = col_powers[at(job.views[2], member, 0, j)];
    FOR_COLUMN(i, j, job.a) {
        int row = row_powers[at(job.views[1], member, 0, i)];
        scalar value = NOT_A_NUMBER;
        if (row != VOID_POWER && col != VOID_POWER) value = shifted(a[at(job.a.view, member, i, j)], -row - col);
        out[at(job.views[0], member, i, j)] = value;
    }
}

// As update/gemv.cl: b - A x, each row's largest entry, and unless `terms` is null, |A| |x|.
// A work-item takes one entry of b.
KERNEL band_residual(global const scalar *a, global scalar *residual, global const scalar *b, global const scalar *x,
                     global real *peaks, global scalar *terms, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, row = index / job.columns, c = index - row * job.columns;
    long member = row / job.a.n, i = row - member * job.a.n;
    if (index >= job.count) return;
    scalar sum = ZERO;
    real size = 0;
    Peak peak = 0;
    FOR_ROW(j, i, job.a) {
        scalar entry = conjugate_if(job.a.conjugate, a[at(job.a.view, member, i, j)]), unknown = x[at(job.views[2], member, j, c)];
        sum = minus_product(sum, entry, unknown);
        size = fma(magnitude(entry), magnitude(unknown), size);
        peak = peak_with(peak, entry);
    }
    residual[at(job.views[0], member, i, c)] = b[at(job.views[1], member, i, c)] + sum;
    if (c == 0) peaks[at(job.views[3], member, 0, i)] = value_of(peak);
    if (terms) terms[at(job.views[4], member, i, c)] = from_real(size);
}
