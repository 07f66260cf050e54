// The condition estimate of checks/accuracy.h by a tile group. Follows a header that defines a Tile with room for
// a `partial` from each work-item, and Factors with `solve_factored`, `solve_transposed`, `pivot_of`
// and `is_swapped`.
#include "checks/accuracy.h"
#include "checks/triangle.h"
#include "fused/tile_group.h"

// The sum, or the largest, of one number from each work-item of the tile group. After the first `count`, they are 0.
INLINE real tile_group_reduce(local Tile *tile, real mine, int count, const bool summing) {
#if IN_WARP
    real result = mine;
    UNROLL for (int step = 1; step < LANES; step *= 2) {
        real other = real_part(lanes_broadcast(from_real(result), LANE ^ step, LANES));
        result = summing ? result + other : larger(result, other);
    }
#else
    if (LANE < count) tile->partial[LANE] = mine;
    tile_group_barrier();
    real result = 0;
    _Pragma("unroll 8") for (int i = 0; i < min(count, LANES); i++)
        result = summing ? result + tile->partial[i] : larger(result, tile->partial[i]);
#endif
    tile_group_barrier();
    return result;
}

INLINE real tile_group_norm(local Tile *tile, const scalar x[OWNED], int n) {
    real sum = 0;
    FOR_OWN(i, 0, n) sum += modulus(x[SLOT(i)]);
    return tile_group_reduce(tile, sum, n, true);
}

// The largest 1-norm among the probes' solutions.
INLINE real estimate_inverse(const Factors *f, real norm, local Candidate *space) {
    int n = f->n;
    real size = probe_size(norm), estimate = 0;
    scalar x[OWNED] = {ZERO};
    Candidate smallest = NO_CANDIDATE;
    ROLLED for (int i = LANE; i < n; i += LANES) smallest = better(smallest, candidate(~key_of(pivot_of(f, i)), i));
    uint weakest = tile_group_best(smallest, space).row, last_peak = NO_ROW;
    ROLLED for (int step = -2; step < ESTIMATE_STEPS; step++) {
        if (step < 0) {
            FOR_OWN(i, 0, n) x[SLOT(i)] = from_real(size * (step == -2 ? alternating_probe(i, n) : first_probe(i, n, weakest)));
        } else {
            FOR_OWN(i, 0, n) x[SLOT(i)] = size * sign_of(x[SLOT(i)]);
            solve_transposed(f, x, true);
            Candidate mine = NO_CANDIDATE;
            FOR_OWN(i, 0, n) mine = better(mine, candidate(as_key(modulus(x[SLOT(i)])), i));
            uint peak = tile_group_best(mine, space).row;
            if (!tile_group_joins(peak != last_peak)) break;  // the same probe again
            last_peak = peak;
            FOR_OWN(i, 0, n) x[SLOT(i)] = from_real(i == peak ? size : 0);
        }
        solve_factored(f, x, step < 0 ? 0 : last_peak);
        estimate = larger(estimate, tile_group_norm(f->tile, x, n));
    }
    return estimate;
}

// Combines what the first `count` work-items have seen. A complex `finite` stays their own, so each must report it.
INLINE Sizes tile_group_sizes(local Tile *tile, Sizes a, int count) {
    a.norm = tile_group_reduce(tile, a.norm, count, false);
    a.largest = tile_group_reduce(tile, a.largest, count, false);
    a.grown = tile_group_reduce(tile, a.grown, count, false);
    if (!COMPLEX) a.finite = isfinite(a.largest);
    return a;
}

// See checks/triangle.h. As a rule, one entry settles it. `rows` is 0 for a spare tile group.
INLINE void judge_triangle(const Factors *f, global const scalar *a, View v, int rows, global uint *status) {
    if (!tile_group_joins(rows > 1 && !key_of(a[v.col_stride]))) return;
    int hint = UNSWAPPED;
    ROLLED for (int i = LANE; i < rows; i += LANES) hint = max(hint, triangle_hint(a, v, rows, i, is_swapped(f, i)));
    if (tile_group_reduce(f->tile, hint, f->n, false) == SWAPPED && LANE == 0) report(status, INACCURATE);
}

INLINE void record_sizes(global real *stats, Sizes a) {
    stats[NORM] = a.norm;
    stats[LARGEST_IN_A] = a.largest;
    stats[LARGEST_IN_U] = a.grown;
}

// As in algorithms/fused/small.py: no rcond; only a warning depends on it; or it is wanted for itself.
enum { NO_ESTIMATE, FOR_A_WARNING, REPORTED };

INLINE void record_rcond(global real *stats, real rcond, global uint *status, uint member) {
    stats[RCOND] = rcond;
    judge_rcond(status, rcond, member);
}
