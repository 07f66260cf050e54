// Entry-by-entry kernels. `lanes` work-items share a row and each takes RUN entries of it,
// or up to twice as many at the row's end. Rows are numbered through the whole batch.
//
//   SOURCE   the type read, which may be of the other precision
//   RUN      entries for each work-item
#include "checks/powers.h"

#if COMPLEX
#define CONVERT(z) make_real2((real)(z).x, (real)(z).y)
#else
#define CONVERT(x) ((real)(x))
#endif

typedef struct {
    long batch_count, rows, cols;
    long lanes;  // a power of two that divides THREADS
} Sweep;

typedef struct {
    long member, i, from, to, step;
} Run;

INLINE Run run_of(Sweep sweep, uint group) {
    uint lanes = sweep.lanes, across = max(sweep.cols / RUN / lanes, (long)1);
    long index = (long)(group / across) * (THREADS / lanes) + ITEM / lanes;
    Run run;
    run.member = index / sweep.rows;
    run.i = index - run.member * sweep.rows;
    run.from = (long)(group % across) * lanes * RUN + ITEM % lanes;
    run.to = run.member >= sweep.batch_count ? 0 : group % across == across - 1 ? sweep.cols : run.from + lanes * RUN;
    run.step = lanes;
    return run;
}

#define FOR_RUN(j, run) for (long j = run.from; j < run.to; j += run.step)

typedef struct {
    long first_group;
    Sweep sweep;
    View out, left, right;
    long split;
} JoinJob;

// out = [left | right], where left has `split` columns.
KERNEL join(global scalar *restrict out, global const SOURCE *restrict left, global const SOURCE *restrict right,
            JoinJob job) {
    Run run = run_of(job.sweep, GROUP(job));
    out += at(job.out, run.member, run.i, 0);
    left += at(job.left, run.member, run.i, 0);
    right += at(job.right, run.member, run.i, -job.split);
#if RUN <= 16  // a GPU needs all the loads in flight together
    if (run.from + (RUN - 1) * run.step < min(run.to, job.split)) {
        SOURCE entries[RUN];
        global const SOURCE *from = left + run.from * job.left.col_stride;
        global scalar *to = out + run.from * job.out.col_stride;
        UNROLL for (int k = 0; k < RUN; k++, from += run.step * job.left.col_stride) entries[k] = *from;
        UNROLL for (int k = 0; k < RUN; k++, to += run.step * job.out.col_stride) *to = CONVERT(entries[k]);
        run.from += RUN * run.step;
    }
#endif
    FOR_RUN(j, run) {
        SOURCE entry = j < job.split ? left[j * job.left.col_stride] : right[j * job.right.col_stride];
        out[j * job.out.col_stride] = CONVERT(entry);
    }
}

typedef struct {
    long first_group;
    Sweep sweep;
    View out, in, order;
    long inverse;
} PermuteJob;

// out[i] = in[order[i]], or for the inverse out[order[i]] = in[i].
KERNEL permute(global scalar *restrict out, global const SOURCE *restrict in, global const int *order, PermuteJob job) {
    Run run = run_of(job.sweep, GROUP(job));
    if (run.from >= run.to) return;
    long other = order[at(job.order, run.member, run.i, 0)];
    FOR_RUN(j, run) {
        SOURCE entry = in[at(job.in, run.member, job.inverse ? run.i : other, j)];
        out[at(job.out, run.member, job.inverse ? other : run.i, j)] = CONVERT(entry);
    }
}

typedef struct {
    long first_group;
    Sweep sweep;
    View out, in, exponent;
    long add;
} ScaleJob;

#define SKIP INT_MIN

// out = in * 2^exponent, or out += that, with an exponent for each column; SKIP leaves a column alone.
KERNEL scale(global scalar *restrict out, global const SOURCE *restrict in, global const int *exponent, ScaleJob job) {
    Run run = run_of(job.sweep, GROUP(job));
    FOR_RUN(j, run) {
        int e = exponent[at(job.exponent, run.member, 0, j)];
        if (e == SKIP) continue;
        SOURCE entry = in[at(job.in, run.member, run.i, j)];
        bool narrowing = sizeof(SOURCE) > sizeof(scalar);  // scale in the wider of the two types
        if (narrowing) entry = ldexp(entry, e);
        scalar value = narrowing ? CONVERT(entry) : ldexp(CONVERT(entry), e);
        long place = at(job.out, run.member, run.i, j);
        out[place] = job.add ? out[place] + value : value;
    }
}

typedef struct {
    long first_group;
    Sweep sweep;
    View out, in, row_powers, col_powers;
    long row_sign, col_sign;
} RescaleJob;

// out = in * 2^(row_sign * its row's power + col_sign * its column's), and NaN if either is void.
// With a `status`, reports an entry that is rounded or leaves the range.
KERNEL rescale(global scalar *restrict out, global const scalar *restrict in, global const int *row_powers,
               global const int *col_powers, global uint *status, RescaleJob job) {
    Run run = run_of(job.sweep, GROUP(job));
    if (run.from >= run.to) return;
    int row = row_powers[at(job.row_powers, run.member, 0, run.i)];
    FOR_RUN(j, run) {
        int col = col_powers[at(job.col_powers, run.member, 0, j)];
        scalar entry = in[at(job.in, run.member, run.i, j)], value = NOT_A_NUMBER;
        if (row != VOID_POWER && col != VOID_POWER) {
            int shift = (int)job.row_sign * row + (int)job.col_sign * col;
            value = shifted(entry, shift);
            if (status && is_finite(entry) && !is_zero(shifted(value, -shift) - entry)) report(status, INACCURATE);
        }
        out[at(job.out, run.member, run.i, j)] = value;
    }
}

typedef struct {
    long first_group;
    Sweep sweep;
    View out, in;
} MagnitudesJob;

KERNEL magnitudes(global scalar *restrict out, global const SOURCE *restrict in, MagnitudesJob job) {
    Run run = run_of(job.sweep, GROUP(job));
    FOR_RUN(j, run) {
        SOURCE entry = in[at(job.in, run.member, run.i, j)];
        out[at(job.out, run.member, run.i, j)] = from_real(magnitude(CONVERT(entry)));
    }
}

enum { ZEROS, UNIT_DIAGONAL, SYMMETRIC, HERMITIAN };

typedef struct {
    long first_group;
    Sweep sweep;
    View out, in;
    long below, above, rest;
} BandJob;

// Copies the diagonal, `below` diagonals under it and `above` over it. `rest` says what else out holds.
KERNEL band(global scalar *restrict out, global const SOURCE *restrict in, BandJob job) {
    Run run = run_of(job.sweep, GROUP(job));
    FOR_RUN(j, run) {
        bool inside = run.i - j <= job.below && j - run.i <= job.above;
        scalar value = ZERO;
        if (inside || job.rest >= SYMMETRIC) {
            SOURCE entry = in[inside ? at(job.in, run.member, run.i, j) : at(job.in, run.member, j, run.i)];
            value = conjugate_if(!inside && job.rest == HERMITIAN, CONVERT(entry));
        }
        if (run.i == j && job.rest == UNIT_DIAGONAL) value = ONE;
#if COMPLEX
        if (run.i == j && job.rest == HERMITIAN) value.y = 0;
#endif
        out[at(job.out, run.member, run.i, j)] = value;
    }
}
