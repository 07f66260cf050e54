// Which candidates are pivots, and which are rounding errors. pivotsolve/algorithms/rank.py has the rule.
//
//   MARGIN   a decision is close if the candidate lay within this factor of the caller's tolerance
//   PROBES   the random vectors that estimate a norm
//   FINE     steps to a power of two, in the means that balance a matrix
#include "solve/entries.h"

// A pivot is in doubt up to this many times its noise. Single precision has fewer digits to spare.
#define NOISE_MARGIN (DOUBLE ? 256 : 24)
// A refused candidate is in doubt if it is large enough for a pivot, which is this many times `rounding`, and lies
// closer to its tolerance than most rounding errors do.
#define LOUD (DOUBLE ? 1 << 26 : 128)

// The size of the terms that were rounded in a column: the largest in A, which is about 1, unless they have grown.
INLINE real weight_of(real peak) { return fmax(peak, (real)1); }

typedef struct {
    long first_group;
    View doubt, sizes, tolerance;
    Extent extent;
} CloseJob;

// `doubt` receives the last column with a close decision, counted from 1.
KERNEL find_close(global uint *doubt, global const real *sizes, global const real *tolerance, CloseJob job) {
    ENTRY(job);
    real size = sizes[at(job.sizes, member, 0, j)], limit = tolerance[at(job.tolerance, member, 0, 0)];
    if (size * MARGIN > limit && size < limit * MARGIN) device_max(doubt + at(job.doubt, member, 0, 0), (uint)j + 1);
}

typedef struct {
    long first_group;
    View probes, peaks, pivot_columns;
    Extent extent;
} ProbeJob;

// Fixed numbers that look random, and whose squares average about 1, times the weight of pivot i's column.
KERNEL fill_probes(global scalar *probes, global const real *peaks, global const int *pivot_columns, ProbeJob job) {
    ENTRY(job);
    int column = pivot_columns[at(job.pivot_columns, member, 0, i)];
    uint bits = (uint)(i * PROBES + j + 1) * 0x9e3779b9u;
    bits = (bits ^ bits >> 15) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    real size = (real)0.5f + (real)(bits >> 8 & 0xffff) / 0x10000;
    size *= column < 0 ? 0 : weight_of(peaks[at(job.peaks, member, 0, column)]);
    probes[at(job.probes, member, i, j)] = from_real(bits >> 31 ? -size : size);
}

typedef struct {
    long first_group;
    View doubt, lifts, sizes, peaks, row_of, of_pivots, of_others;
    long rounding, ceiling_power;  // the first in units of EPSILON
    Extent extent;
} JudgeJob;

// Holds each column's decision against its noise, and gives it the lift with which the ceiling decides alike.
// Reports a wrong decision as inaccurate. `doubt` is as above, and covers those too.
//
// With U the pivot columns of the form and G the probes, `of_pivots` is Z = inverse(Uᵀ) G, and `of_others` is formᵀ Z.
// Their rows hold the products of the probes with a column's coefficients, in the first divided by its pivot.
KERNEL judge_pivots(global uint *doubt, global int *lifts, global const real *sizes,
                    global const real *peaks, global const int *row_of, global const scalar *of_pivots,
                    global const scalar *of_others, global uint *status, JudgeJob job) {
    ENTRY(job);
    int lift = lifts[at(job.lifts, member, 0, j)], row = row_of[at(job.row_of, member, 0, j)];
    real lifted = sizes[at(job.sizes, member, 0, j)], size = ldexp(lifted, -lift), squares = 0;
    real weight = weight_of(peaks[at(job.peaks, member, 0, j)]);
    for (int k = 0; k < PROBES; k++) {
        real product = 0;
        if (row >= 0) product = modulus(of_pivots[at(job.of_pivots, member, row, k)]) * size / weight;
        else if (of_others) product = modulus(of_others[at(job.of_others, member, j, k)]) / weight;
        squares = fma(product, product, squares);
    }
    real rounding = job.rounding * EPSILON, noise = rounding * weight * sqrt((row < 0) + squares / PROBES);
    real ceiling = ldexp((real)1, (int)job.ceiling_power), tolerance = noise < ceiling ? noise : ceiling;  // also for NaN
    bool is_pivot = size > tolerance, wrong = is_pivot != (row >= 0);
    if (is_pivot != (lifted > ceiling)) lift = job.ceiling_power - power_of(from_real(tolerance)) - !is_pivot;
    lifts[at(job.lifts, member, 0, j)] = lift;
    if (wrong) report(status, INACCURATE);
    bool close = is_pivot ? !(size > NOISE_MARGIN * noise) : size > LOUD * rounding && size > tolerance / 16;
    if (wrong || close) device_max(doubt + at(job.doubt, member, 0, 0), (uint)j + 1);
}

typedef struct {
    long first_group;
    View other, a, above;
    Extent extent;
} TriangleJob;

// `other` becomes 1 unless a is a lower triangle with no zero on its diagonal. `above` has the largest entry above the
// diagonal for each column but the first.
KERNEL find_triangles(global uint *other, global const scalar *a, global const real *above, TriangleJob job) {
    ENTRY(job);
    if (is_zero(a[at(job.a, member, j, j)]) || (j > 0 && bits_of(above[at(job.above, member, 0, j - 1)])))
        device_max(other + at(job.other, member, 0, 0), 1u);
}

typedef struct {
    long first_group;
    View out, a, other;
    Extent extent;
} DiagonalJob;

KERNEL keep_diagonals(global scalar *out, global const scalar *a, global const uint *other, DiagonalJob job) {
    ENTRY(job);
    scalar entry = a[at(job.a, member, i, j)];
    out[at(job.out, member, i, j)] = i == j || other[at(job.other, member, 0, 0)] || !is_finite(entry) ? entry : ZERO;
}

typedef struct {
    long first_group;
    View means, powers, a, row_means, base;
    long batch_count, rows, cols;
    long slices;  // a power of two that divides THREADS
    long slack;
} MeanJob;

// The mean power of two of each column's entries that are not zero, less `base` and their rows' means. `powers` are the
// same in whole steps. Reports as inaccurate a mean that moves by more than `slack`. `slices` work-items share a column.
KERNEL mean_powers(global int *means, global int *powers, global const scalar *a, global const int *row_means,
                   global const int *base, global uint *status, MeanJob job) {
    SHARED long sums[THREADS];
    SHARED int counts[THREADS];
    int slices = job.slices, width = THREADS / slices;
    bool along = job.cols > 1 && rows_are_dense(job.a);
    int line = along ? ITEM % width : ITEM / slices, slice = along ? ITEM / width : ITEM % slices;
    long index = (long)GROUP(job) * width + line, member = index / job.cols, j = index - member * job.cols, sum = 0;
    int rows = member < job.batch_count ? job.rows : 0, count = 0;

    _Pragma("unroll 4") for (int i = slice; i < rows; i += slices) {
        scalar entry = a[at(job.a, member, i, j)];
        int power = power_of(entry) * FINE - row_means[at(job.row_means, member, 0, i)];
        sum += is_zero(entry) ? 0 : power;
        count += !is_zero(entry);
    }
    sums[slice * width + line] = sum;
    counts[slice * width + line] = count;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial results, to each column's first slice
    if (slice || !rows) return;
    for (int s = 1; s < slices; s++) {
        sum += sums[s * width + line];
        count += counts[s * width + line];
    }
    int mean = count ? sum / count - base[at(job.base, member, 0, 0)] * FINE : 0;
    if (abs(mean - means[at(job.means, member, 0, j)]) > job.slack) report(status, INACCURATE);
    means[at(job.means, member, 0, j)] = mean;
    powers[at(job.powers, member, 0, j)] = mean / FINE;
}

typedef struct {
    View row_powers, col_powers, rank, pivot_columns, doubt;
} Outcome;

typedef struct {
    long first_group;
    View by_units;
    Outcome given, balanced;
    long rows, cols;
    Extent extent;
} ChooseJob;

// Where the balanced matrix has more pivots, or earlier ones, or the same without a doubt, its powers replace the given
// ones, which is reported as inaccurate. `by_units` says that the pivots differ too. A work-item to a matrix.
KERNEL choose_units(global int *by_units, global int *row_powers, global int *col_powers, global const int *rank,
                    global const int *pivot_columns, global const int *doubt, global const int *other_row_powers,
                    global const int *other_col_powers, global const int *other_rank, global const int *other_pivot_columns,
                    global const int *other_doubt, global uint *status, ChooseJob job) {
    ENTRY(job);
    Outcome one = job.given, other = job.balanced;
    int found = rank[at(one.rank, member, 0, 0)], gain = other_rank[at(other.rank, member, 0, 0)] - found;
    for (int k = 0; k < found && !gain; k++)
        gain = pivot_columns[at(one.pivot_columns, member, 0, k)] - other_pivot_columns[at(other.pivot_columns, member, 0, k)];
    by_units[at(job.by_units, member, 0, 0)] = gain > 0;
    bool settles = doubt[at(one.doubt, member, 0, 0)] && !other_doubt[at(other.doubt, member, 0, 0)];
    if (gain < 0 || (gain == 0 && !settles)) return;
    for (int k = 0; k < job.rows; k++) row_powers[at(one.row_powers, member, 0, k)] = other_row_powers[at(other.row_powers, member, 0, k)];
    for (int k = 0; k < job.cols; k++) col_powers[at(one.col_powers, member, 0, k)] = other_col_powers[at(other.col_powers, member, 0, k)];
    report(status, INACCURATE);
}
