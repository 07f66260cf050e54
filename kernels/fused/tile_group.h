// A tile group: the work-items that own one matrix from start to finish.
//
//   SIZE    the most rows that the matrix may have
//   LANES   work-items in a tile group: a power of two
//
// A group holds THREADS / LANES tile groups. A vector is spread over its tile group, entry i in `x[SLOT(i)]` of
// the work-item that owns row i.
#include "checks/magnitude.h"
#include "common/pivot.h"

#define TILE_GROUPS (THREADS / LANES)
#define LANE (ITEM % LANES)
#define IN_WARP (PTX && 1 < LANES && LANES <= 32)

#define OWNED ((SIZE + LANES - 1) / LANES)
#define SLOT(i) i##_slot

#if THREADS == 1
#define FOR_SLOTS(s) for (int s = 0; s < OWNED; s++)
#define FOR_OWN(i, from, to) for (int i = (from), SLOT(i) = i; i < (to); SLOT(i) = ++i)
#else
#define FOR_SLOTS(s) UNROLL for (int s = 0; s < OWNED; s++)
#define FOR_OWN(i, from, to) \
    FOR_SLOTS(SLOT(i)) for (int i = LANE + SLOT(i) * LANES, once = i >= (from) && i < (to); once; once = 0)
#endif

// Makes the tile group's writes to local memory visible to its reads.
INLINE void tile_group_barrier(void) {
#if IN_WARP
    lanes_barrier();
#elif LANES > 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

#define TILE_GROUP_SEARCH_SPACE (IN_WARP || LANES == 1 ? 1 : TILE_GROUPS == 1 ? SEARCH_SPACE : LANES > 4 ? 2 * THREADS : THREADS)

// The best of the tile group's candidates. A tile_group_barrier must come before the next search.
INLINE Candidate tile_group_best(Candidate mine, local Candidate *space) {
#if IN_WARP
    return lanes_best(mine, LANES);
#elif LANES == 1
    return mine;
#elif TILE_GROUPS == 1
    return group_best(mine, space);
#else  // a butterfly of four at a time, through each half of the space in turn
    UNROLL for (int step = 1, side = 0; step < LANES; step *= 4, side = THREADS - side) {
        space[side + ITEM] = mine;
        tile_group_barrier();  // each candidate, to its partners
        UNROLL for (int k = 1; k < 4; k++) if (k * step < LANES) mine = better(mine, space[side + (ITEM ^ k * step)]);
    }
    return mine;
#endif
}

// Whether to enter code with barriers that this tile group may not need: its companions decide too.
INLINE bool tile_group_joins(bool needed) {
#if IN_WARP
    return lanes_vote(needed);
#else
    return needed || (LANES > 1 && TILE_GROUPS > 1);
#endif
}

// What the checks need of A and U. Each work-item notes the entries that pass through its hands anyway.
typedef struct {
    real norm, largest;  // of A
    real grown;          // the largest modulus in U
    bool finite;
} Sizes;

// Returns the entry's modulus, for the column's sum.
INLINE real note_in_a(Sizes *sizes, scalar entry) {
    if (COMPLEX) sizes->finite &= is_finite(entry);  // a real one shows in the largest
    sizes->largest = with_modulus(sizes->largest, entry);
    return modulus(entry);
}

INLINE void note_in_u(Sizes *sizes, scalar entry) { sizes->grown = with_modulus(sizes->grown, entry); }

// Takes both by value, so that the compiler does not make it an index into the registers.
INLINE scalar choose(bool first, scalar a, scalar b) { return first ? a : b; }
