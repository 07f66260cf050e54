// A check of an inverse X that costs a few passes over it. It only says whether backward_error.cl is needed.
//
// To *fold* a matrix is to add up its rows, with random signs, in a few buckets. Folding commutes with a product, so the
// residual R = I - A X can be folded without being formed:
//
//   by_column = fold(I) - fold(A) X           column j holds the entries of R's column j, and of no other
//   by_row    = fold'(I) - A fold'(X)         the same for the rows; fold' divides each column by the 1-norm of X's
//
// A large entry of R stands out among the buckets of its row or its column. Many small ones raise all those buckets.
// What neither shows is a lone entry under STRAY times the rounding errors that the buckets of its row and column hold.
#include "checks/accuracy.h"

typedef struct {
    long first_group;
    View out, in, divisors;
    long batch_count, n, buckets;
} FoldJob;

INLINE uint scrambled(uint x) {
    x = (x + 1) * 0x9E3779B1u;
    x = (x ^ x >> 15) * 0x85EBCA77u;
    x = (x ^ x >> 13) * 0xC2B2AE3Du;
    return x ^ x >> 16;
}

// A work-item takes an entry of `out`. Each run of `buckets` rows gives one to every bucket, starting at a random one.
// `divisors` has a number for each row, or is null.
KERNEL fold(global scalar *out, global const scalar *in, global const real *divisors, FoldJob job) {
    int n = job.n, buckets = job.buckets;
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / (job.n * buckets), place = index % (job.n * buckets);
    if (member >= job.batch_count) return;
    bool along = job.out.col_stride == 1;  // neighbours write, and read, neighbouring entries
    int bucket = along ? place / n : place % buckets, j = along ? place % n : place / buckets;
    scalar sum = ZERO;
    _Pragma("unroll 4") for (int top = 0; top < n; top += buckets) {
        int row = top + ((bucket + scrambled(~top)) & (buckets - 1)), i = min(row, n - 1);
        real weight = row >= n ? 0 : scrambled(row) & 1 ? 1 : -1;
        if (divisors) weight /= divisors[at(job.divisors, member, 0, i)];
        sum += times_real(in[at(job.in, member, i, j)], weight);
    }
    out[at(job.out, member, bucket, j)] = sum;
}

typedef struct {
    long first_group;
    View errors, folded, sizes, peaks, stats;
    long batch_count, n, buckets;
    long of_columns;  // 0: `folded` is by_row, transposed
} JudgeJob;

// The shares of their limits from which a column's error, and one entry, raise doubt. With 128 buckets the first is known
// to 8%. The second may be partly cancelled by others in its bucket.
#define NORM_SHARE 0.7f
#define ENTRY_SHARE 0.5f
// In units of their mean modulus: what the largest of a line's rounding errors stays under, with a margin; and what
// chance takes none of a matrix's buckets to.
#define SPREAD (COMPLEX ? 6 : 8)
#define STRAY 10

// A work-item judges a row or a column of R. `sizes` has the 1-norms of X's columns, and `peaks` the largest entry of each
// row of A. `errors` receives an estimate of each column's backward error.
KERNEL judge_folded(global real *errors, global const scalar *folded, global const real *sizes, global const real *peaks,
                    global const real *stats, global uint *status, JudgeJob job) {
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / job.n;
    if (member >= job.batch_count) return;
    int n = job.n, buckets = job.buckets, j = index - member * n;
    peaks += at(job.peaks, member, 0, 0);
    stats += at(job.stats, member, 0, 0);

    real sum = 0, worst = 0, roots = 0;
    _Pragma("unroll 8") for (int bucket = 0; bucket < buckets; bucket++) {
        real found = modulus(folded[at(job.folded, member, bucket, j)]);
        sum += found;
        worst = larger(worst, found);
        roots += sqrt(found);
    }
    // The buckets' mean modulus if they are normally distributed, but a few large ones hardly count. That of one
    // entry of R is `gain` times smaller.
    real typical = (real)1.18f * (roots / buckets) * (roots / buckets), gain = sqrt((real)n / buckets);

    real peak = peaks[j], size = sizes[at(job.sizes, member, 0, j)], edge = SMALLEST_NORMAL / EPSILON / EPSILON;
    // A small row's limit is under the rounding error of a bucket, and near the ends of the range so is any limit.
    bool passed = !is_small(peak, stats[LARGEST_IN_A], n) && peak > edge && size > edge && size < 1 / edge && isfinite(sum);
    if (job.of_columns) {
        real error = backward_error_of(sum + (gain - 1) * buckets * typical, stats[NORM], size);
        errors[at(job.errors, member, 0, j)] = error;
        passed &= error < NORM_SHARE * error_limit(n);
        _Pragma("unroll 16") for (int i = 0; i < n; i++) peak = fmin(peak, peaks[i]);
        peak *= size;
    }
    real limit = row_limit(false, n) * peak;  // of one entry
    passed &= worst <= fmax(ENTRY_SHARE * limit, STRAY * typical) && SPREAD * typical < gain * limit;
    if (!passed) report(status, INACCURATE);
}
