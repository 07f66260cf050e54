// The sizes of a tridiagonal matrix and its exact rcond, which costs less than an estimate. A work-item takes a matrix.
//
// Column j of the inverse satisfies every equation but the j-th with a zero on the right. So down to row j it is a
// multiple of one vector p, which a recurrence gives from the top, and from there on of a vector q, which the same
// recurrence gives from the bottom. Equation j fixes the multiple. The recurrences never divide, and their rounding
// amounts to a few units in the last place of the matrix's entries.
//
// The way down notes p before each run of rows. The way up repeats the run from its note.
//
//   RUN   rows in a run
#include "banded/band.h"
#include "checks/accuracy.h"

typedef struct {
    long first_group, count;
    Band a;
    View notes, stats, info;
} Job;

// The end of p or q, up to a factor: its last two entries, and the sum of the moduli of all but the last.
typedef struct {
    scalar before, last;
    real sum;
} End;

typedef struct {
    scalar left, middle, right;
} Equation;

// Beyond the matrix, an equation has only `beyond` on the diagonal. No load has a condition.
INLINE Equation equation_of(global const scalar *a, Band band, int i, real beyond) {
    int n = band.n;
    bool has_left = band.below && i > 0 && i < n, has_right = band.above && i < n - 1;
    a += min(i, n - 1) * (band.view.row_stride + band.view.col_stride);
    scalar left = a[has_left ? -band.view.col_stride : 0], middle = *a, right = a[has_right ? band.view.col_stride : 0];
    Equation e = {has_left ? left : ZERO, i < n ? middle : from_real(beyond), has_right ? right : ZERO};
    return e;
}

// Multiplies it by the power of two that brings it close to 1, and returns that.
INLINE real normalise(Equation *e) {
    real scale = scale_for(max(key_of(e->middle), max(key_of(e->left), key_of(e->right))), false);
    e->left = times_real(e->left, scale), e->middle = times_real(e->middle, scale), e->right = times_real(e->right, scale);
    return scale;
}

INLINE scalar product(scalar a, scalar b) { return minus_product(ZERO, -a, b); }

// One entry longer, by the equation behind * before + middle * last + ahead * next = 0.
INLINE End extended(End end, scalar behind, scalar middle, scalar ahead) {
    scalar next = minus_product(product(-behind, end.before), middle, end.last);
    real sum = modulus(ahead) * (end.sum + modulus(end.last)), scale = scale_for(max(key_of(next), bits_of(sum)), false);
    End longer = {times_real(product(ahead, end.last), scale), times_real(next, scale), sum * scale};
    return longer;
}

// The reciprocal of the 1-norm of the inverse's column for this equation, over `norm`. That column is a multiple
// of p * q.last, followed by q * p.last.
INLINE real rcond_of_column(End p, Equation e, End q, real norm) {
    scalar from_above = minus_product(product(e.left, p.before), -e.middle, p.last);
    scalar side = minus_product(product(from_above, q.last), -product(e.right, q.before), p.last);
    real sum = fma(p.sum, modulus(q.last), modulus(p.last) * (modulus(q.last) + q.sum));
    return real_part(divide_roughly(from_real(modulus(side)), divisor_of(from_real(sum * norm))));
}

// Reports NaN and inf.
KERNEL tridiagonal_rcond(global const scalar *restrict a, global scalar *restrict notes, global real *stats,
                         global const int *info, global uint *status, Job job) {
    long member = (long)GROUP(job) * THREADS + ITEM, apart = job.notes.col_stride;
    if (member >= job.count) return;
    a += at(job.a.view, member, 0, 0);
    int runs = (job.a.n - 1) / RUN + 1;
    Equation run[RUN];
    End p = {ZERO, ONE, 0}, q = p;
    real norm = 0, largest = 0, column = 0, next_column = 0;  // the last two are sums so far
    bool finite = true;
    ROLLED for (int k = 0; k < runs; k++) {
        UNROLL for (int r = 0; r < RUN; r++) run[r] = equation_of(a, job.a, k * RUN + r, 0);
        global scalar *note = notes + at(job.notes, member, k, 0);
        note[0] = p.before, note[apart] = p.last, note[2 * apart] = from_real(p.sum);
        UNROLL for (int r = 0; r < RUN; r++) {
            Equation e = run[r];
            finite &= is_finite(e.left) & is_finite(e.middle) & is_finite(e.right);
            largest = with_modulus(with_modulus(with_modulus(largest, e.left), e.middle), e.right);
            norm = larger(norm, column + modulus(e.left));
            column = next_column + modulus(e.middle), next_column = modulus(e.right);
            normalise(&e);
            p = extended(p, e.left, e.middle, e.right);
        }
    }
    norm = larger(norm, column);

    real rcond = info[at(job.info, member, 0, 0)] ? 0 : 1;
    ROLLED for (int k = runs - 1; k >= 0; k--) {
        UNROLL for (int r = 0; r < RUN; r++) run[r] = equation_of(a, job.a, k * RUN + r, norm);
        global const scalar *note = notes + at(job.notes, member, k, 0);
        p.before = note[0], p.last = note[apart], p.sum = real_part(note[2 * apart]);
        End above[RUN];
        real scales[RUN];
        UNROLL for (int r = 0; r < RUN; r++) {
            above[r] = p, scales[r] = normalise(&run[r]);
            p = extended(p, run[r].left, run[r].middle, run[r].right);
        }
        UNROLL for (int r = RUN - 1; r >= 0; r--) {
            real found = rcond_of_column(above[r], run[r], q, norm * scales[r]);
            rcond = found > 0 ? fmin(rcond, found) : 0;
            q = extended(q, run[r].right, run[r].middle, run[r].left);
        }
    }
    stats += at(job.stats, member, 0, 0);
    stats[NORM] = norm, stats[LARGEST_IN_A] = largest, stats[RCOND] = rcond;
    judge_rcond(status, rcond, member);
    if (!finite) report(status, NOT_FINITE);
}
