// A small matrix in local memory, and the crew of work-items that owns it.
//
//   SIZE    rows of the tile: n itself up to 32; above that, and on a CPU, the next size class
//   LANES   work-items in a crew: a power of two, each with a row or two; or 1, on a CPU
//   LEAN    1: only one solution is wanted. b is eliminated with the rows, and L is not kept.
//
// A group holds THREADS / LANES crews. A vector is spread over its crew, entry i in `x[SLOT(i)]` of
// the work-item that owns row i.
#include "pivot.cl"

#define CREWS (THREADS / LANES)
#define LANE (ITEM % LANES)
#define IN_WARP (PTX && LANES <= 32)

// Columns that share one copy of the elimination loop; each copy works on a shorter row than the last.
#define ROUND (!IN_WARP ? (PTX ? 16 : SIZE) : SIZE <= 8 ? 1 : SIZE <= 16 ? 4 : 8)

// The pitch is odd, so that both rows and columns spread over the banks. With LEAN, a row of U also
// starts two entries after a 16-byte boundary.
#define PITCH (LEAN ? (SIZE + 1) | (16 / SCALAR_BYTES - 1) | 1 : SIZE | 1)

#define OWNED ((SIZE + LANES - 1) / LANES)
#define SLOT(i) i##_slot

#if LANES == 1
#define FOR_SLOTS(s) for (int s = 0; s < OWNED; s++)
#define FOR_OWN(i, from, to) for (int i = (from), SLOT(i) = i; i < (to); SLOT(i) = ++i)
#else
#define FOR_SLOTS(s) UNROLL for (int s = 0; s < OWNED; s++)
#define FOR_OWN(i, from, to) \
    FOR_SLOTS(SLOT(i)) for (int i = LANE + SLOT(i) * LANES, once = i >= (from) && i < (to); once; once = 0)
#endif

// Loops with a barrier() inside stay rolled: unrolled, they take CPU runtimes minutes to compile.
#if IN_WARP
#define STEPS _Pragma("unroll 8")
#else
#define STEPS ROLLED
#endif

typedef struct ALIGNED {
#if LEAN
    scalar before[2], entry[SIZE * PITCH + ROUND];  // pivot rows overhang at both ends
    scalar passed[1][IN_WARP ? 1 : SIZE];
#else
    scalar passed[2][(SIZE + 3) / 4 * 4];
    scalar entry[SIZE * PITCH];
    real figure[SIZE];
    int order[SIZE], winner[2];
#endif
} Tile;

// Tiles lie an odd number of crew widths apart, so that the crews of a warp use different banks.
#define CREW_BYTES MAX(LANES * SCALAR_BYTES, 16)
#define TILE_BYTES (CREW_BYTES >= 128 ? sizeof(Tile) : ((sizeof(Tile) + CREW_BYTES - 1) / CREW_BYTES | 1) * CREW_BYTES)
#define DECLARE_TILE(tile)                                         \
    local scalar tiles[CREWS * TILE_BYTES / SCALAR_BYTES] ALIGNED; \
    local Tile *tile = (local Tile *)(tiles + ITEM / LANES * (TILE_BYTES / SCALAR_BYTES))

// Makes the crew's writes to local memory visible to its reads.
INLINE void crew_barrier(void) {
#if IN_WARP
    lanes_barrier();
#elif LANES > 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

// The `x` of the work-item that owns row j. A crew_barrier must come before j is used again.
INLINE scalar crew_broadcast(local Tile *tile, scalar x, int j) {
#if IN_WARP
    return lanes_broadcast(x, j % LANES, LANES);
#elif LANES > 1
    if (LANE == j % LANES) tile->passed[0][j] = x;
    crew_barrier();
    return tile->passed[0][j];
#else
    return x;
#endif
}

// Fills the tile, unless the crew is spare. Consecutive work-items read along a row, and all their loads are in flight together.
INLINE void load_tile(local Tile *tile, global const scalar *a, View v, int n, bool present) {
#if LANES == 1
    for (int i = 0; i < (present ? n : 0); i++)
        for (int j = 0; j < SIZE; j++) tile->entry[i * PITCH + j] = j < n ? a[i * v.row + j * v.col] : ZERO;
#else
    scalar columns[OWNED][SIZE];
    if (present) {
        FOR_SLOTS(s) {  // past the matrix's edge, its last row and column repeat
            global const scalar *from = a + min(LANE + s * LANES, n - 1) * v.col;
            UNROLL for (int i = 0; i < SIZE; i++, from += i < n ? v.row : 0) columns[s][i] = *from;
        }
        FOR_OWN(j, 0, SIZE) UNROLL for (int i = 0; i < SIZE; i++) tile->entry[i * PITCH + j] = columns[SLOT(j)][i];
    }
#endif
    crew_barrier();
}

INLINE void prepare_diagonal(local const Tile *tile, Divisor diagonal[OWNED], int n, bool conjugated) {
    if (LANES > 1) FOR_SLOTS(s) diagonal[s] = divisor_of(ONE);
    FOR_OWN(i, 0, n) diagonal[SLOT(i)] = divisor_of(conjugate_if(conjugated, tile->entry[i * (PITCH + 1)]));
}

// Substitution with one triangle of the tile, or of its transpose.
INLINE void sweep(local Tile *tile, scalar x[OWNED], const Divisor diagonal[OWNED], int n, const bool forward,
                  const bool unit, const bool transposed, bool conjugated) {
    FOR_SLOTS(turn) {
        int slot = forward ? turn : OWNED - 1 - turn, count = min(n - slot * LANES, LANES);
        STEPS for (int step = 0; step < count; step++) {
            int j = slot * LANES + (forward ? step : count - 1 - step);
            scalar known = crew_broadcast(tile, unit ? x[slot] : divide(x[slot], diagonal[slot]), j);
            FOR_OWN(i, forward ? j + 1 : 0, forward ? n : j) if (forward ? SLOT(i) >= slot : SLOT(i) <= slot) {
                scalar entry = tile->entry[transposed ? j * PITCH + i : i * PITCH + j];
                x[SLOT(i)] = minus_product(x[SLOT(i)], conjugate_if(conjugated, entry), known);
            }
        }
        if (!unit && count > 0) x[slot] = divide(x[slot], diagonal[slot]);  // again, rather than keep it at each step
    }
    crew_barrier();
}

// x = inverse(L U) * x
INLINE void solve_factored(local Tile *tile, scalar x[OWNED], const Divisor diagonal[OWNED], int n) {
    sweep(tile, x, diagonal, n, true, true, false, false);
    sweep(tile, x, diagonal, n, false, false, false, false);
}

// The same with the transpose of L U, or its conjugate transpose.
INLINE void solve_transposed(local Tile *tile, scalar x[OWNED], const Divisor diagonal[OWNED], int n, bool conjugated) {
    sweep(tile, x, diagonal, n, true, false, true, conjugated);
    sweep(tile, x, diagonal, n, false, true, true, conjugated);
}
