// From an elimination that skips columns (see panel/panel.h) to a row echelon form, and from that to solutions.
//
//   MARGIN   a decision is close if the candidate lay within this factor of the tolerance
#include "common/launch.h"

typedef struct {
    long first_group;
    View tolerance, norm;
    long batch_count, size;
} ToleranceJob;

// A work-item to a matrix.
KERNEL default_tolerance(global real *tolerance, global const real *norm, ToleranceJob job) {
    long member = (long)GROUP(job) * THREADS + ITEM;
    if (member < job.batch_count) tolerance[at(job.tolerance, member, 0, 0)] = job.size * EPSILON * norm[at(job.norm, member, 0, 0)];
}

typedef struct {
    long first_group;
    View rank, close, pivot_columns, pivot_rows, w, tolerance;
    long batch_count, first, count, most;
} FindJob;

// Reads the decisions for `count` columns, from `first` on, off the diagonal of w. A work-item to a matrix.
// pivot_rows is the inverse of pivot_columns, and `close` the first column whose decision was; all start at -1.
KERNEL find_pivots(global int *rank, global int *close, global int *pivot_columns, global int *pivot_rows,
                   global const scalar *w, global const real *tolerance, global uint *status, FindJob job) {
    long member = (long)GROUP(job) * THREADS + ITEM;
    if (member >= job.batch_count) return;
    real limit = tolerance[at(job.tolerance, member, 0, 0)];
    int found = rank[at(job.rank, member, 0, 0)], before = found, doubt = close[at(job.close, member, 0, 0)];
    ROLLED for (int start = 0; start < job.count; start += 16) {
        real sizes[16];  // all the loads are in flight together
        UNROLL for (int k = 0; k < 16; k++) {
            int j = min(start + k, (int)job.count - 1);
            sizes[k] = as_real(key_of(w[at(job.w, member, j, j)]));
        }
        UNROLL for (int k = 0; k < 16; k++) if (start + k < job.count && found < job.most) {
            int column = job.first + start + k;
            if (doubt < 0 && sizes[k] * MARGIN > limit && sizes[k] < limit * MARGIN) doubt = column;
            if (!(sizes[k] <= limit)) {
                pivot_columns[at(job.pivot_columns, member, found, 0)] = column;
                pivot_rows[at(job.pivot_rows, member, column, 0)] = found++;
            }
        }
    }
    rank[at(job.rank, member, 0, 0)] = found;
    close[at(job.close, member, 0, 0)] = doubt;
    if (found - before < job.count) report(status, SINGULAR);
    if (doubt >= 0) report(status, ILL_CONDITIONED);
}

typedef struct {
    long first_group;
    View out, in, rows, cols;
    long batch_count, height, width;
} IndexJob;

// A work-item to an entry.
#define ENTRY(job)                                                                 \
    long index = (long)GROUP(job) * THREADS + ITEM, line = index / job.width;      \
    long member = line / job.height, i = line - member * job.height, j = index - line * job.width; \
    if (member >= job.batch_count) return

// Row i of the upper triangle of `in` becomes row rows[i] of `out`, unless that is -1.
KERNEL place_rows(global scalar *out, global const scalar *in, global const int *rows, global uint *status, IndexJob job) {
    ENTRY(job);
    int row = rows[at(job.rows, member, i, 0)];
    if (row < 0 || j < i) return;
    scalar entry = in[at(job.in, member, i, j)];
    out[at(job.out, member, row, j)] = entry;
    if (!is_finite(entry)) report(status, NOT_FINITE);
}

// out[i, j] = in[rows[i], cols[j]], where a null list changes nothing. A column of -1 is one of the identity.
// A row of -1 is zero; with both lists, `in` is negated and such a row has a 1 where cols[j] is i.
KERNEL take(global scalar *out, global const scalar *in, global const int *rows, global const int *cols, IndexJob job) {
    ENTRY(job);
    long row = rows ? rows[at(job.rows, member, i, 0)] : i, col = cols ? cols[at(job.cols, member, j, 0)] : j;
    scalar entry = col < 0 ? from_real(i == j) : row < 0 ? from_real(cols && i == col) : in[at(job.in, member, row, col)];
    out[at(job.out, member, i, j)] = rows && cols && row >= 0 ? ZERO - entry : entry;
}
