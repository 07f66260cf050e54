// A small matrix in local memory, owned by a tile group.
//
//   SIZE    rows of the tile: n itself up to 32; above that, and on a CPU, the next size class
//   CORE    the last rows and columns, at most n, which are factored in registers
//   LANES   enough for a row or two of the core each; or 1, on a CPU
//   SOLVE_ONLY    1: at most one solution is wanted. b is eliminated with the rows, and L is not kept.
#include "fused/tile_group.h"
#include "common/fetch.h"

// Columns that share one copy of the elimination loop; each copy works on a shorter row than the last.
#define ROUND (!IN_WARP ? MIN(CORE, 16) : CORE <= 8 ? 1 : CORE <= 16 ? 2 : 4)

// The pitch is odd, so that both rows and columns spread over the banks. With SOLVE_ONLY, a row of U also
// starts two entries after a 16-byte boundary.
#define PITCH (SOLVE_ONLY ? (SIZE + 1) | (16 / SCALAR_BYTES - 1) | 1 : SIZE | 1)

// Loops with a barrier() inside stay rolled: unrolled, they take CPU runtimes minutes to compile.
#if IN_WARP
#define STEPS _Pragma("unroll 8")
#else
#define STEPS ROLLED
#endif

typedef struct ALIGNED {
#if SOLVE_ONLY
    scalar space[2 + SIZE * PITCH + ROUND];  // pivot rows overhang at both ends
    scalar passed[1][IN_WARP ? 1 : SIZE];
#else
    scalar passed[2][(SIZE + 3) / 4 * 4];
    scalar space[SIZE * PITCH];
    real partial[MIN(SIZE, LANES)];
    ushort steps[SIZE];  // see record_step
    uchar order[SIZE];   // the row of A that each row of the tile holds, before they are put in order
#endif
} Tile;
#define ENTRIES(tile) ((tile)->space + 2 * SOLVE_ONLY)

// Tiles lie an odd number of tile group widths apart, so that the tile groups of a warp use different banks.
#define TILE_GROUP_BYTES MAX(LANES * SCALAR_BYTES, 16)
#define TILE_BYTES (TILE_GROUP_BYTES >= 128 ? sizeof(Tile) : ((sizeof(Tile) + TILE_GROUP_BYTES - 1) / TILE_GROUP_BYTES | 1) * TILE_GROUP_BYTES)
typedef struct ALIGNED {
    scalar space[TILE_GROUPS * TILE_BYTES / SCALAR_BYTES];
} Tiles;

RESERVE_SHARED(Tiles)
#define DECLARE_TILE(tile)      \
    LARGE_SHARED(Tiles, tiles); \
    local Tile *tile = (local Tile *)(tiles.space + ITEM / LANES * (TILE_BYTES / SCALAR_BYTES))

typedef struct {
    int info;
    bool odd;  // the number of swaps is
} Outcome;

INLINE void note_pivot(Outcome *outcome, int j, int p, Key key) {
    if (key == 0 && !outcome->info) outcome->info = j + 1;
    outcome->odd ^= p != j;
}

#if !SOLVE_ONLY
// Step j found its pivot at position p. That row's factors lie in row `home` of the tile.
INLINE void record_step(local Tile *tile, int j, int p, int home) { tile->steps[j] = p << 8 | home; }
INLINE int pivot_row(local const Tile *tile, int j) { return tile->steps[j] >> 8; }
INLINE int home_of(local const Tile *tile, int j) { return tile->steps[j] & 255; }

// The same for rows that really move.
INLINE void record_swap(local Tile *tile, int j, int p) {
    int origin = tile->order[p];
    tile->order[p] = tile->order[j];
    tile->order[j] = origin;
    record_step(tile, j, p, j);
}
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

// Fills the tile, unless the tile group is spare. Consecutive work-items read along a row.
INLINE void load_tile(local Tile *tile, global const scalar *a, View v, int n, bool present) {
#if LANES == 1
    for (int i = 0; i < (present ? n : 0); i++)
        for (int j = 0; j < SIZE; j++) ENTRIES(tile)[i * PITCH + j] = j < n ? a[i * v.row_stride + j * v.col_stride] : ZERO;
#else
    if (present) {
        global const scalar *from[OWNED];
        local scalar *to = ENTRIES(tile) + LANE;
        FOR_SLOTS(s) from[s] = a + (LANE + s * LANES) * v.col_stride;
        UNROLL for (int i = 0; i < SIZE; i++) FOR_SLOTS(s) {
            bool exists = (i < CORE || i < n) && ((s + 1) * LANES <= CORE || LANE + s * LANES < n);
            if (exists) copy_entry_async(to + i * PITCH + s * LANES, from[s]);
            from[s] += v.row_stride;
        }
    }
    COPY_COMMIT();
    COPY_WAIT(0);
#endif
    tile_group_barrier();
}

typedef struct {
    local Tile *tile;
    int n;
    Divisor diagonal[OWNED];
} Factors;

INLINE void prepare_factors(Factors *f, local Tile *tile, int n) {
    f->tile = tile;
    f->n = n;
    if (LANES > 1) FOR_SLOTS(s) f->diagonal[s] = divisor_of(ONE);
    FOR_OWN(i, 0, n) f->diagonal[SLOT(i)] = divisor_of(ENTRIES(tile)[i * (PITCH + 1)]);
}

// Substitution with one triangle of the tile, or of its transpose.
INLINE void sweep(const Factors *f, scalar x[OWNED], const bool forward, const bool unit, const bool transposed) {
    local Tile *tile = f->tile;
    int n = f->n;
    FOR_SLOTS(turn) {
        int slot = forward ? turn : OWNED - 1 - turn, count = min(n - slot * LANES, LANES);
        STEPS for (int step = 0; step < count; step++) {
            int j = slot * LANES + (forward ? step : count - 1 - step);
            scalar known = tile_group_broadcast(tile, unit ? x[slot] : divide(x[slot], f->diagonal[slot]), j);
            FOR_OWN(i, forward ? j + 1 : 0, forward ? n : j) if (forward ? SLOT(i) >= slot : SLOT(i) <= slot) {
                scalar entry = ENTRIES(tile)[transposed ? j * PITCH + i : i * PITCH + j];
                x[SLOT(i)] = minus_product(x[SLOT(i)], entry, known);
            }
        }
        if (!unit && count > 0) x[slot] = divide(x[slot], f->diagonal[slot]);  // again, rather than keep it at each step
    }
    tile_group_barrier();
}

// x = inverse(L U) * x
INLINE void solve_factored(const Factors *f, scalar x[OWNED]) {
    sweep(f, x, true, true, false);
    sweep(f, x, false, false, false);
}

// The same with the transpose of L U, or its conjugate transpose.
INLINE void solve_transposed(const Factors *f, scalar x[OWNED], bool conjugated) {
    if (COMPLEX && conjugated) FOR_SLOTS(s) x[s] = conjugate(x[s]);
    sweep(f, x, true, false, true);
    sweep(f, x, false, true, true);
    if (COMPLEX && conjugated) FOR_SLOTS(s) x[s] = conjugate(x[s]);
}
