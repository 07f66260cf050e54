// Whether x satisfies the equations that gave no pivot. pivotsolve/algorithms/rectangular.py has the rule.
// All numbers but `misses` are in the units of the equilibrated system.
//
//   MARGIN   an equation is inconsistent if it misses by this many times what rounding explains
#include "solve/entries.h"

#define ROUNDING ((DOUBLE ? 64 : 3) * EPSILON)  // of an equation's terms. Single precision has fewer digits to spare.
// A large x explains any miss. But one of this share of b's largest entry is never passed in silence.
#define VISIBLE(rank) (DOUBLE ? (real)0x1p-26f : 16 * min(rank + 8, 180) * (real)EPSILON)

typedef struct {
    long first_group;
    View sorted, rows;
    Extent extent;
} SortJob;

// Distinct rows in ascending order. Those that are -1 stay at the end.
KERNEL sort_rows(global int *sorted, global const int *rows, SortJob job) {
    ENTRY(job);
    int row = rows[at(job.rows, member, 0, j)], place = 0;
    _Pragma("unroll 16") for (int k = 0; k < job.extent.width; k++) place += (uint)rows[at(job.rows, member, 0, k)] < (uint)row;
    sorted[at(job.sorted, member, 0, row < 0 ? j : place)] = row;
}

typedef struct {
    long first_group;
    View errors, residual, b, terms, pivot_rows, rank;
    long unknowns;
    Extent extent;
} PivotJob;

// How far off the core's equation i may be: what x leaves of it, and the rounding of its own terms. Whoever
// computed b rounded the terms of the free variables too.
KERNEL pivot_errors(global scalar *errors, global const scalar *residual, global const scalar *b, global const scalar *terms,
                    global const int *pivot_rows, global const int *rank, PivotJob job) {
    ENTRY(job);
    int row = pivot_rows[at(job.pivot_rows, member, 0, i)], n = job.extent.height;
    real error = 0;
    if (row >= 0) {
        real size = modulus(b[at(job.b, member, row, j)]) + modulus(terms[at(job.terms, member, row, j)]);
        size *= sqrt((real)job.unknowns / rank[at(job.rank, member, 0, 0)]);
        error = 2 * modulus(residual[at(job.residual, member, row, j)]) + ROUNDING * size + n * SMALLEST_NORMAL;
    }
    errors[at(job.errors, member, i, j)] = from_real(error);
}

typedef struct {
    long first_group;
    View misses, residual, explained, peaks, row_powers, b_powers, rank, tolerance;
    Extent extent;
} EquationJob;

// The upper half of `misses` receives |b - a x| for the equations that are inconsistent, the lower half for those in
// doubt, and the rest is zero. `peaks` has the largest entry of b, and under it that of x in the caller's units.
KERNEL judge_equations(global real *misses, global const scalar *residual, global const scalar *explained,
                       global const real *peaks, global const int *row_powers, global const int *b_powers,
                       global const int *rank, global const real *tolerance, EquationJob job) {
    ENTRY(job);
    int power = row_powers[at(job.row_powers, member, 0, i)] + b_powers[at(job.b_powers, member, 0, j)];
    real miss = modulus(residual[at(job.residual, member, i, j)]), rounding = modulus(explained[at(job.explained, member, i, j)]);
    real tolerated = shifted_part(tolerance[at(job.tolerance, member, 0, 0)] * peaks[at(job.peaks, member, 1, j)], -power);
    int pivots = rank[at(job.rank, member, 0, 0)];
    real limit = fmin(rounding, VISIBLE(pivots) * peaks[at(job.peaks, member, 0, j)]);
    real shown = pivots < job.extent.height ? fmax(shifted_part(miss, power), (real)SMALLEST_NORMAL) : 0;
    misses[at(job.misses, member, i, j)] = miss > MARGIN * rounding + tolerated ? shown : 0;
    misses[at(job.misses, member, job.extent.height + i, j)] = miss <= limit ? 0 : shown;
}
