// The accuracy checks of accuracy.cl for a matrix in a tile.
#include "accuracy.cl"
#include "small_factor.cl"

// The sum, or the largest, of a real vector spread over the crew.
INLINE real crew_reduce(local Tile *tile, const real v[OWNED], int n, const bool summing) {
    FOR_OWN(i, 0, n) tile->figure[i] = v[SLOT(i)];
    crew_barrier();
    real result = 0;
    _Pragma("unroll 8") for (int i = 0; i < n; i++) result = summing ? result + tile->figure[i] : larger(result, tile->figure[i]);
    crew_barrier();
    return result;
}

INLINE real crew_norm(local Tile *tile, const scalar x[OWNED], int n) {
    real sizes[OWNED];
    FOR_OWN(i, 0, n) sizes[SLOT(i)] = modulus(x[SLOT(i)]);
    return crew_reduce(tile, sizes, n, true);
}

// The 1-norm of the tile and its largest modulus; returns whether this work-item's columns are finite.
INLINE bool survey_tile(local Tile *tile, int n, real *norm, real *largest) {
    real sums[OWNED], peaks[OWNED];
    bool finite = true;
    FOR_OWN(j, 0, n) {
        real sum = 0, peak = 0;
        _Pragma("unroll 8") for (int i = 0; i < n; i++) {
            scalar entry = tile->entry[i * PITCH + j];
            finite &= is_finite(entry);
            sum += modulus(entry);
            peak = larger(peak, modulus(entry));
        }
        sums[SLOT(j)] = sum;
        peaks[SLOT(j)] = peak;
    }
    *norm = crew_reduce(tile, sums, n, false);
    *largest = crew_reduce(tile, peaks, n, false);
    return finite;
}

INLINE real largest_in_u(local Tile *tile, int n) {
    real peaks[OWNED];
    FOR_OWN(j, 0, n) {
        real peak = 0;
        for (int i = 0; i <= j; i++) peak = larger(peak, modulus(tile->entry[i * PITCH + j]));
        peaks[SLOT(j)] = peak;
    }
    return crew_reduce(tile, peaks, n, false);
}

// The largest 1-norm among the probes' solutions.
INLINE real estimate_inverse(local Tile *tile, const Divisor diagonal[OWNED], int n, real norm, local Candidate *space) {
    Divisor conjugated[OWNED];
    prepare_diagonal(tile, conjugated, n, true);
    real size = probe_size(norm), estimate = 0;
    scalar x[OWNED] = {ZERO};
    ROLLED for (int step = -2; step < ESTIMATE_STEPS; step++) {
        if (step < 0) {
            FOR_OWN(i, 0, n) x[SLOT(i)] = from_real(size * (step == -2 ? alternating_probe(i, n) : flat_probe(n)));
        } else {
            FOR_OWN(i, 0, n) x[SLOT(i)] = size * sign_of(x[SLOT(i)]);
            solve_transposed(tile, x, COMPLEX ? conjugated : diagonal, n, true);
            Candidate mine = NO_CANDIDATE;
            FOR_OWN(i, 0, n) mine = better(mine, candidate(as_key(modulus(x[SLOT(i)])), i));
            uint peak = crew_best(mine, space).row;
            FOR_OWN(i, 0, n) x[SLOT(i)] = from_real(i == peak ? size : 0);
        }
        solve_factored(tile, x, diagonal, n);
        estimate = larger(estimate, crew_norm(tile, x, n));
    }
    return estimate;
}

// The 1-norm of b - A x, with A in the tile. Leaves the residual in b.
INLINE real residual_norm(local Tile *tile, const scalar x[OWNED], scalar b[OWNED], int n) {
    FOR_OWN(i, 0, n) tile->passed[0][i] = x[SLOT(i)];
    crew_barrier();
    FOR_OWN(i, 0, n)
        _Pragma("unroll 8") for (int j = 0; j < n; j++)
            b[SLOT(i)] = minus_product(b[SLOT(i)], tile->entry[i * PITCH + j], tile->passed[0][j]);
    return crew_norm(tile, b, n);
}
