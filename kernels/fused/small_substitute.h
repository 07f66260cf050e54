// Solves with the factors in a tile.
#include "fused/small_tile.h"

// Loops with a barrier() inside stay rolled: unrolled, they take CPU runtimes minutes to compile.
#if IN_WARP
#define STEPS _Pragma("unroll 8")
#else
#define STEPS ROLLED
#endif

// The `x` of the work-item that owns row j. A tile_group_barrier must come before j is used again.
INLINE scalar tile_group_broadcast(local Tile *tile, scalar x, int j) {
#if IN_WARP
    return lanes_broadcast(x, j, LANES);
#elif LANES > 1
    if (LANE == j % LANES) tile->passed[0][j] = x;
    tile_group_barrier();
    return tile->passed[0][j];
#else
    return x;
#endif
}

typedef struct {
    local Tile *tile;
    int n;
    Divisor diagonal[OWNED];
} Factors;

INLINE void prepare_factors(Factors *f, local Tile *tile, int n) {
    f->tile = tile;
    f->n = n;
    if (THREADS > 1) FOR_SLOTS(s) f->diagonal[s] = divisor_of(ONE);
    FOR_OWN(i, 0, n) f->diagonal[SLOT(i)] = divisor_of(ENTRIES(tile)[i * (PITCH + 1)]);
}

// Substitution with one triangle of the tile, or of its transpose.
//
// `bound` may be null. It gets the same with every entry off the diagonal made negative, and those on it positive.
// No entry of the triangle's inverse can shrink by that.
INLINE void sweep(const Factors *f, scalar x[OWNED], real *bound, const bool forward, const bool unit, const bool transposed) {
    local Tile *tile = f->tile;
    int n = f->n;
    FOR_SLOTS(turn) {
        int slot = forward ? turn : OWNED - 1 - turn, count = min(n - slot * LANES, LANES);
        real inverse = unit || !bound || count <= 0 ? 1 : modulus(f->diagonal[slot].inverse) * f->diagonal[slot].scale;
        STEPS for (int step = 0; step < count; step++) {
            int j = slot * LANES + (forward ? step : count - 1 - step);
            scalar known = tile_group_broadcast(tile, unit ? x[slot] : divide(x[slot], f->diagonal[slot]), j);
            real most = bound ? real_part(tile_group_broadcast(tile, from_real(bound[slot] * inverse), j)) : 0;
            FOR_OWN(i, forward ? j + 1 : 0, forward ? n : j) if (forward ? SLOT(i) >= slot : SLOT(i) <= slot) {
                scalar entry = ENTRIES(tile)[transposed ? j * PITCH + i : i * PITCH + j];
                x[SLOT(i)] = minus_product(x[SLOT(i)], entry, known);
                if (bound) bound[SLOT(i)] = fma(COMPLEX ? as_real(key_of(entry)) : modulus(entry), most, bound[SLOT(i)]);
            }
        }
        if (!unit && count > 0) x[slot] = divide(x[slot], f->diagonal[slot]);  // again, rather than keep it at each step
        if (bound) bound[slot] *= inverse;
    }
    tile_group_barrier();
}

// x = inverse(L U) * x. Only a medium matrix gains from knowing how many `zeros` x starts with.
INLINE void solve_factored(const Factors *f, scalar x[OWNED], int zeros) {
    sweep(f, x, 0, true, true, false);
    sweep(f, x, 0, false, false, false);
}

// The same with the transpose of L U, or its conjugate transpose.
INLINE void solve_transposed(const Factors *f, scalar x[OWNED], bool conjugated) {
    if (COMPLEX && conjugated) FOR_SLOTS(s) x[s] = conjugate(x[s]);
    sweep(f, x, 0, true, false, true);
    sweep(f, x, 0, false, true, true);
    if (COMPLEX && conjugated) FOR_SLOTS(s) x[s] = conjugate(x[s]);
}
