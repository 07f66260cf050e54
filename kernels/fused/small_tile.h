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
