// From an elimination that skips columns (see panel/panel.h) to a row echelon form. The lists are those of `Form`
// in pivotsolve/algorithms/echelon.py.
#include "solve/entries.h"

typedef struct {
    long first_group;
    View rank, pivot_columns, row_of, sizes, swaps, w, piv, tolerance;
    long first, count, most;
    Extent extent;
} FindJob;

// Reads the decisions for `count` columns, from `first` on, off the diagonal of w. A work-item to a matrix.
KERNEL find_pivots(global int *rank, global int *pivot_columns, global int *row_of, global real *sizes, global int *swaps,
                   global const scalar *w, global const int *piv, global const real *tolerance, global uint *status,
                   FindJob job) {
    ENTRY(job);
    real limit = tolerance[at(job.tolerance, member, 0, 0)];
    int found = rank[at(job.rank, member, 0, 0)], before = found;
    ROLLED for (int start = 0; start < job.count; start += 16) {
        real candidates[16];  // all the loads are in flight together
        int rows[16];
        UNROLL for (int k = 0; k < 16; k++) {
            int step = min(start + k, (int)job.count - 1);
            candidates[k] = as_real(key_of(w[at(job.w, member, step, step)]));
            rows[k] = piv[at(job.piv, member, step, 0)];
        }
        UNROLL for (int k = 0; k < 16; k++) if (start + k < job.count) {
            int column = job.first + start + k;
            sizes[at(job.sizes, member, 0, column)] = candidates[k];
            swaps[at(job.swaps, member, 0, column)] = rows[k] - (start + k);
            if (found < job.most && !(candidates[k] <= limit)) {
                pivot_columns[at(job.pivot_columns, member, 0, found)] = column;
                row_of[at(job.row_of, member, 0, column)] = found++;
            }
        }
    }
    rank[at(job.rank, member, 0, 0)] = found;
    if (found - before < job.count) report(status, SINGULAR);
}

typedef struct {
    long first_group;
    View out, in, row_of, lifts;
    Extent extent;
} PlaceJob;

// Row i of the upper triangle of `in` becomes row row_of[i] of `out`, unless that is -1. Undoes the columns' lifts.
KERNEL place_rows(global scalar *out, global const scalar *in, global const int *row_of, global const int *lifts,
                  global uint *status, PlaceJob job) {
    ENTRY(job);
    int row = row_of[at(job.row_of, member, 0, i)];
    if (row < 0 || j < i) return;
    scalar entry = in[at(job.in, member, i, j)];
    int lift = lifts[at(job.lifts, member, 0, j)];
    out[at(job.out, member, row, j)] = lift ? shifted(entry, -lift) : entry;
    if (!is_finite(entry)) report(status, NOT_FINITE);
}

typedef struct {
    long first_group;
    View live, sizes, tolerance;
    Extent extent;
} LiveJob;

// `live` receives the number of columns from the first in which some member may have a pivot. These `sizes` are
// moduli, and a complex candidate counts as up to √2 times that.
KERNEL count_live(global uint *live, global const real *sizes, global const real *tolerance, LiveJob job) {
    ENTRY(job);
    real size = sizes[at(job.sizes, member, 0, j)] * (COMPLEX ? (real)1.5f : 1);
    if (!(size <= tolerance[at(job.tolerance, member, 0, 0)])) device_max(live + job.live.offset, (uint)(job.extent.width - j));
}

typedef struct {
    long first_group;
    View pivot_rows, pivot_columns, swaps;
    Extent extent;
} TraceJob;

// The row of A that gave pivot j, found by following it back through the swaps. Rows count from the diagonal.
KERNEL trace_rows(global int *pivot_rows, global const int *pivot_columns, global const int *swaps, TraceJob job) {
    ENTRY(job);
    int column = pivot_columns[at(job.pivot_columns, member, 0, j)];
    swaps += at(job.swaps, member, 0, 0);
    int row = column < 0 ? -1 : swaps[column * job.swaps.col_stride];
    _Pragma("unroll 16") for (int earlier = column - 1; earlier >= 0; earlier--) {
        int swap = swaps[earlier * job.swaps.col_stride];
        row = swap < 0 ? row : row + 1 == swap ? 0 : row + 1;
    }
    pivot_rows[at(job.pivot_rows, member, 0, j)] = row;
}

typedef struct {
    long first_group;
    View matrix, pivot_rows, pivot_columns, row_powers, col_powers;
    Extent extent;
} RestoreJob;

// Gives the form the units of A again. Reports an entry that overflows, and a pivot that vanishes.
KERNEL restore_units(global scalar *matrix, global const int *pivot_rows, global const int *pivot_columns,
                     global const int *row_powers, global const int *col_powers, global uint *status, RestoreJob job) {
    ENTRY(job);
    int row = pivot_rows[at(job.pivot_rows, member, 0, i)], pivot = pivot_columns[at(job.pivot_columns, member, 0, i)];
    if (row < 0 || j < pivot) return;
    int power = row_powers[at(job.row_powers, member, 0, row)] + col_powers[at(job.col_powers, member, 0, j)];
    scalar entry = shifted(matrix[at(job.matrix, member, i, j)], power);
    matrix[at(job.matrix, member, i, j)] = entry;
    if (!is_finite(entry) || (j == pivot && is_zero(entry))) report(status, NOT_FINITE);
}

typedef struct {
    long first_group;
    View out, in, rows, cols;
    long for_null_space;
    Extent extent;
} TakeJob;

// out[i, j] = in[rows[i], cols[j]], where a null list changes nothing. A column of -1 is one of the identity, and a
// row of -1 is zero. For a null space, `in` is negated and such a row has a 1 where cols[j] is i.
KERNEL take(global scalar *out, global const scalar *in, global const int *rows, global const int *cols, TakeJob job) {
    ENTRY(job);
    long row = rows ? rows[at(job.rows, member, 0, i)] : i, col = cols ? cols[at(job.cols, member, 0, j)] : j;
    scalar entry = from_real(col < 0 ? i == j : job.for_null_space && i == col);
    if (row >= 0 && col >= 0) entry = in[at(job.in, member, row, col)];
    out[at(job.out, member, i, j)] = job.for_null_space && row >= 0 ? ZERO - entry : entry;
}
