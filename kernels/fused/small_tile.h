// A small matrix in local memory, owned by a tile group.
//
//   SIZE    rows of the tile: n itself up to 32; above that, and on a CPU, the next size class
//   CORE    the last rows and columns, at most n, which are factored in registers
//   LANES   enough for a row or two of the core each; or 1, on a CPU and for a tiny matrix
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

typedef struct {
#if SOLVE_ONLY
    scalar space[2 + SIZE * PITCH + ROUND] ALIGNED;  // pivot rows overhang at both ends
    scalar passed[1][IN_WARP ? 1 : SIZE];
#else
#if LANES > 1
    scalar passed[2][(SIZE + 3) / 4 * 4] ALIGNED;
#else
    scalar passed[1][SIZE];
#endif
    scalar space[SIZE * PITCH];
    real partial[MIN(SIZE, LANES)];
    ushort steps[SIZE];  // see record_step
    uchar order[SIZE];   // the row of A that each row of the tile holds, before they are put in order
#endif
} Tile;
#define ENTRIES(tile) ((tile)->space + 2 * SOLVE_ONLY)

// Tiles lie an odd number of tile group widths apart, so that the tile groups of a warp use different banks.
#define TILE_GROUP_BYTES (LANES * SCALAR_BYTES)
#define TILE_BYTES (TILE_GROUP_BYTES >= 128 ? sizeof(Tile) : ((sizeof(Tile) + TILE_GROUP_BYTES - 1) / TILE_GROUP_BYTES | 1) * TILE_GROUP_BYTES)
#define TILE_ENTRIES (int)(TILE_BYTES / SCALAR_BYTES)
typedef struct ALIGNED {
    scalar space[TILE_GROUPS * TILE_ENTRIES];
} Tiles;

RESERVE_SHARED(Tiles)

INLINE local Tile *tile_after(local void *first, int count) {
    return (local Tile *)((local uchar *)first + count * (int)TILE_BYTES);
}

typedef struct {
    int info;
    bool odd;  // the number of swaps is
    Sizes sizes;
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

// Where each work-item has a tile of its own, the group moves them together, so that neighbours in the group take
// neighbours in memory. A work-item moves the same entry of several tiles: it visits `entry` and `in_tile`.
#define AT_ONCE (THREADS / (SIZE * SIZE))
#define FOR_MOVED(in_tile, entry, v, left)                                                            \
    int k = ITEM / (SIZE * SIZE), i = ITEM / SIZE % SIZE, j = ITEM % SIZE;                            \
    int count = k < AT_ONCE ? min(left + ITEM, (long)THREADS) - k : 0;                                \
    local scalar *in_tile = ENTRIES(tile_after(tile, k - ITEM)) + i * PITCH + j;                      \
    entry += at(v, k - ITEM, i, j) - v.offset;                                                        \
    UNROLL for (int done = 0; done < THREADS; done += AT_ONCE, entry += AT_ONCE * v.batch_stride, in_tile += AT_ONCE * TILE_ENTRIES) \
        if (done < count)

// `a` is this tile's matrix. So many are `left` in the batch, from that one on; without any, the tile is spare.
INLINE void load_tile(local Tile *tile, global const scalar *a, View v, int n, long left) {
#if THREADS == 1
    for (int i = 0; i < n; i++)
        for (int j = 0; j < SIZE; j++) ENTRIES(tile)[i * PITCH + j] = j < n ? a[i * v.row_stride + j * v.col_stride] : ZERO;
#elif LANES == 1
    barrier(CLK_LOCAL_MEM_FENCE);  // the owners are done with what the tiles held
    FOR_MOVED(to, a, v, left) copy_entry_async(to, a);
    COPY_COMMIT();
    COPY_WAIT(0);
    barrier(CLK_LOCAL_MEM_FENCE);
#else  // consecutive work-items read along a row
    if (left > 0) {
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

// Few tiles fit on a compute unit, so a load's latency shows. This asks for the matrix that a later tile will load.
INLINE void prefetch_ahead(global const scalar *a, View v, int n, long left) {
    const int ahead = (2 << 20) / (SIZE * SIZE * SCALAR_BYTES);
    long between = rows_are_dense(v) ? v.row_stride : v.col_stride, along = rows_are_dense(v) ? v.col_stride : v.row_stride;
    if (left > ahead) FOR_OWN(i, 0, n) UNROLL for (int c = 0; c < CORE; c += 128 / SCALAR_BYTES)
        prefetch_line(a + ahead * v.batch_stride + i * between + c * along);
}

#if !SOLVE_ONLY
// Stores each row of the factors at its position. In `lu`, a row is contiguous.
INLINE void store_tile(local Tile *tile, global scalar *lu, View v, int n, long left) {
#if LANES == 1 && THREADS > 1
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_MOVED(from, lu, v, left) *lu = *from;
#else
    if (left > 0) _Pragma("unroll 8") for (int i = 0; i < n; i++, lu += v.row_stride)
        FOR_OWN(j, 0, n) lu[j] = ENTRIES(tile)[home_of(tile, i) * PITCH + j];
#endif
}
#endif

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
