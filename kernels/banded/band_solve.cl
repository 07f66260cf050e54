// A team solves a band system from top to bottom, with LAPACK's pivots. Swaps widen U to `reach` diagonals over the
// main one, so row i of the working matrix holds the columns from i - below - 1 to i + reach.
//
//   TINY   see checks/last_pivot.h
#include "banded/team.h"

#define FETCHED 16  // rows that are copied together, just before they are needed

typedef struct {
    TEAM_JOB_FIELDS
    long reach;
    long start, stop;  // the steps of this launch. The last one also substitutes
} Job;

INLINE void update_rows(const Team *t, global const scalar *multipliers, global scalar *top, long pitch, int height,
                        int width, int across) {
    FOR_ROWS(i, height, t, across) {
        scalar multiplier = multipliers[i * t->pitch];
        global scalar *row = top + (i + 1) * pitch;
        FOR_COLUMNS(j, width, t, across) row[j] = minus_product(row[j], multiplier, top[j]);
    }
}

KERNEL band_solve(global const scalar *restrict a, global const scalar *restrict b, global scalar *x, global scalar *work,
                  global scalar *y, global int *info, global real *largest, global uint *status, Job job) {
    int n = job.a.n, below = job.a.below;
    Team t = team_of(job.teams, GROUP(job), work, y, n, n, below, job.reach);
    Pivots found = {0, 0};
    if (t.records && job.start && info) found.info = info[at(job.pivots.info, t.member, 0, 0)];
    if (t.records && job.start && largest) found.largest = largest[at(job.pivots.largest, t.member, 0, 0)];
    ROLLED for (int start = job.start ? job.start : -below; start < job.stop; start += FETCHED) {
        int stop = min(start + FETCHED, (int)job.stop);
        int first = start + below, count = min(stop - start, t.rows - first), side = min(t.lanes, FETCHED);
        FOR_COLUMNS(r, count, &t, side) {
            long i = first + r;
            _Pragma("unroll 4") FOR_ROWS(d, below + 1 + t.reach, &t, side)
                t.a[i * t.pitch + i - below + d] = entry_of(a, job.a, t.member, i, i - below + d);
            FOR_ROWS(c, t.columns, &t, side) t.y[i * t.y_pitch + c] = b[at(job.b, t.member, i, t.first_column + c)];
        }
        barrier(CLK_GLOBAL_MEM_FENCE);  // the new rows, to the steps
        ROLLED for (int k = max(start, 0); k < stop; k++) {
            Step s = begin_step(&t, k, below && n <= TINY && k == n - 1);
            update_rows(&t, s.multipliers, s.corner + 1, t.pitch, s.height, s.width, t.across);
            update_rows(&t, s.multipliers, s.y, t.y_pitch, s.height, t.columns, t.y_across);
            end_step(&t, s);
            note_pivot(&found, s.pivot, k);
        }
    }
    if (t.records) record_pivots(found, info, largest, job.pivots, t.member, 0, status);
    ROLLED for (int k = job.stop == n ? n - 1 : -1; k >= 0; k--) substitute_row(&t, k, x, job.x, k);
}
