// A long band system, divided among many teams. Its columns are eliminated in another order, each with a pivot from
// all the rows that touch it, so no block has to be regular on its own.
//
// With w = below + above, each block of w rows touches 2 w columns, and shares half of them with either neighbour.
// A team merges two blocks. No other row touches the columns between them, so it can choose their pivots alone:
//
//     left  between  right           between  left  right
//   [  P1     Q1          ]   ->   [    U      U1    U2   ]   kept for `band_unmerge`
//   [         P2      Q2  ]        [           P     Q    ]   a block of the next level
//
// In this order, subtracting multiples of the pivot row lets the outer columns grow from level to level, even for
// well-conditioned Toeplitz matrices. So a step reflects the rows instead, which keeps the length of every column.
//
// The matrix is continued by the identity. The last block's outer columns lie outside it, and the others are
// a square system, P + Q.
#include "banded/team.h"

typedef struct {
    TEAM_JOB_FIELDS
    View blocks, blocks_y, blocks_info;  // what the level before has left
    long block_count, span;              // in a system; and the rows of the matrix that one block stands for
    long w;                              // at least 1
} Job;

INLINE Team merging_team(const Job *job, uint group, global scalar *work, global scalar *y) {
    int w = job->w;
    bool last = job->block_count == 1;
    return team_of(job->teams, group, work, y, last ? w : 2 * w, last ? w : 3 * w, 2 * w, 3 * w);
}

// The matrix's column that is the j-th between the team's two blocks.
INLINE long column_between(const Job *job, const Team *t, int j) {
    long after = job->block_count == 1 && j >= job->a.below ? 0 : (2 * t->part + 1) * job->span;
    return after - job->a.below + j;
}

// Entry (i, j) of [P Q]. On the first level, `blocks` is null.
INLINE scalar block_entry(const Job *job, const Team *t, global const scalar *a, global const scalar *blocks, long block,
                          int i, int j) {
    long top = block * job->span;
    if (blocks ? block >= job->block_count : top + i >= job->a.n) return from_real(j == i + job->a.below);
    if (blocks) return blocks[at(job->blocks, t->system * job->block_count + block, i, j)];
    return entry_of(a, job->a, t->member, top + i, top - job->a.below + j);
}

// Applies Householder's reflection that clears the column under the pivot, and returns the new pivot.
// With m for the multipliers and `length` for that of (1, m), its vector is (1, m / (1 + length)).
INLINE scalar reflect(const Team *t, Step s) {
    real square = 1;
    for (int i = 0; i < s.height; i++) {
        scalar m = s.multipliers[i * t->pitch];
        square = real_part(minus_product(from_real(square), -conjugate(m), m));
    }
    real length = sqrt(square), inverse = 1 / length, share = 1 / (1 + length);
    for (int j = t->lane; j < max(s.width, 0) + t->columns; j += t->lanes) {
        global scalar *top = j < s.width ? s.corner + 1 + j : s.y + j - s.width;
        long pitch = j < s.width ? t->pitch : t->y_pitch;
        scalar sum = ZERO;
        _Pragma("unroll 4") for (int i = 0; i < s.height; i++)
            sum = minus_product(sum, -conjugate(s.multipliers[i * t->pitch]), top[(i + 1) * pitch]);
        scalar taken = times_real(*top + times_real(sum, share), inverse);
        *top = times_real(*top + sum, -inverse);
        for (int i = 0; i < s.height; i++)
            top[(i + 1) * pitch] = minus_product(top[(i + 1) * pitch], s.multipliers[i * t->pitch], taken);
    }
    return times_real(s.pivot, -length);
}

KERNEL band_merge(global const scalar *a, global const scalar *b, global const scalar *blocks,
                  global const scalar *blocks_y, global const int *blocks_info, global scalar *work, global scalar *y,
                  global int *info, global real *largest, global uint *status, Job job) {
    Team t = merging_team(&job, GROUP(job), work, y);
    int w = job.w;
    FOR_ROWS(r, t.rows, &t, t.across) {
        int second = r >= w, i = r - second * w;
        long block = 2 * t.part + second, row = block * job.span + i;
        global scalar *to = t.a + r * t.pitch;
        FOR_COLUMNS(j, w, &t, t.across) {
            scalar p = block_entry(&job, &t, a, blocks, block, i, j), q = block_entry(&job, &t, a, blocks, block, i, w + j);
            to[j] = job.block_count == 1 ? p + q : second ? p : q;
            to[w + j] = second ? ZERO : p;
            to[2 * w + j] = second ? q : ZERO;
        }
        FOR_COLUMNS(c, t.columns, &t, t.across) {
            scalar given = ZERO;
            if (blocks && block < job.block_count) given = blocks_y[at(job.blocks_y, t.system * job.block_count + block, i, c)];
            if (!blocks && row < job.a.n) given = b[at(job.b, t.member, row, t.first_column + c)];
            t.y[r * t.y_pitch + c] = given;
        }
    }
    barrier(CLK_GLOBAL_MEM_FENCE);  // the working matrix, to the steps

    Pivots found = {0, 0};
    for (long block = 2 * t.part; block < min(2 * t.part + 2, job.block_count); block++)
        if (t.records && blocks_info && !found.info) found.info = blocks_info[at(job.blocks_info, t.member, 0, block)];
    ROLLED for (int k = 0; k < w; k++) {
        Step s = begin_step(&t, k, false);
        s.pivot = reflect(&t, s);
        end_step(&t, s);
        if (column_between(&job, &t, k) < job.a.n) note_pivot(&found, s.pivot, column_between(&job, &t, k));
    }
    if (t.records) record_pivots(found, info, largest, job.pivots, t.member, t.part, status);
}

// The unknowns between two blocks, from those at their left and right, which the later levels have given.
KERNEL band_unmerge(global scalar *x, global scalar *work, global scalar *y, Job job) {
    Team t = merging_team(&job, GROUP(job), work, y);
    int w = job.w;
    FOR_ROWS(i, w, &t, t.y_across) FOR_COLUMNS(c, t.columns, &t, t.y_across) {
        scalar sum = t.y[i * t.y_pitch + c];
        for (int j = w; j < t.cols; j++) {
            long column = j < 2 * w ? column_between(&job, &t, j - w) - job.span : column_between(&job, &t, j - 2 * w) + job.span;
            if (column >= 0 && column < job.a.n)
                sum = minus_product(sum, t.a[i * t.pitch + j], x[at(job.x, t.member, column, t.first_column + c)]);
        }
        t.y[i * t.y_pitch + c] = sum;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);  // the right-hand sides, to the steps
    ROLLED for (int k = w - 1; k >= 0; k--) {
        long column = column_between(&job, &t, k);
        substitute_row(&t, k, x, job.x, column < job.a.n ? column : -1);
    }
}
