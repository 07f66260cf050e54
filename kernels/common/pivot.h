// The pivot rule, and the search for the pivot inside one work-group.
//
//   SUBGROUPS   1: cl_khr_subgroups. With neither those nor PTX, the search goes through local memory.
#include "common/lanes.h"

#ifndef SUBGROUPS
#define SUBGROUPS 0
#endif

typedef struct ALIGNED {
    Key key;   // key_of the entry
    uint row;  // where the row stands now, after the swaps so far
} Candidate;

#define NO_ROW UINT_MAX

INLINE Candidate candidate(Key key, uint row) {
    Candidate c;
    c.key = key;
    c.row = row;
    return c;
}

#define NO_CANDIDATE candidate(0, NO_ROW)

// LAPACK's rule: the larger entry, and the first row on a tie.
INLINE bool beats(Candidate a, Candidate b) { return a.key > b.key || (a.key == b.key && a.row < b.row); }

INLINE Candidate better(Candidate a, Candidate b) {
    bool first = beats(a, b);
    return candidate(first ? a.key : b.key, first ? a.row : b.row);
}

// Where the row at `position` stands once rows j and p have been swapped.
INLINE int after_swap(int position, int j, int p) {
    return position == p ? j : position == j ? p : position;
}

#if PTX
// The best in each aligned run of `lanes` work-items of a warp.
INLINE Candidate lanes_best(Candidate mine, const int lanes) {
#if DOUBLE
    uint high = lanes_max(mine.key >> 32, lanes);
    Key key = upsample(high, lanes_max((uint)(mine.key >> 32) == high ? (uint)mine.key : 0, lanes));
#else
    Key key = lanes_max(mine.key, lanes);
#endif
    return candidate(key, ~lanes_max(mine.key == key ? ~mine.row : 0, lanes));
}

// The leading bits of a key, above five that are free for a lane's number. A lane with no candidate gets a small
// number of its own, so that it ties with nobody.
INLINE uint lead_of(Candidate mine) {
    return mine.row == NO_ROW ? ITEM % 32 << 5 : leading_bits(mine.key) & ~31u | 1u << 31;
}

// The lane with the largest lead, which nearly always has the warp's best candidate; -1 if several share it.
INLINE int lanes_leader(uint lead) {
    uint last = lanes_max(lead | ITEM % 32, 32), first = lanes_max(lead | 31 - ITEM % 32, 32);
    return (last ^ first) == 31 ? last % 32 : -1;
}

// The lane with the warp's best candidate.
INLINE int lanes_winner(Candidate mine) { return 31 - clz(lanes_vote(lanes_best(mine, 32).row == mine.row)); }
#elif SUBGROUPS && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#define SEARCH_FAN MIN(THREADS, THREADS > 64 ? 16 : 8)  // for at most 256 work-items
#define SEARCH_SPACE (PTX ? THREADS / 32 : THREADS + SEARCH_FAN)

// The best of `count` candidates `step` apart, by pairs, so that the comparisons overlap. At most 16.
INLINE Candidate best_among(local const Candidate *first, const int step, const int count) {
    Candidate best[16];
    UNROLL for (int i = 0; i < 16; i++) if (i < count) best[i] = candidate(first[i * step].key, first[i * step].row);
    UNROLL for (int i = 15; i > 0; i--) if (i < count) best[(i - 1) / 2] = better(best[(i - 1) / 2], best[i]);
    return best[0];
}

// The best of the group's candidates, known to every work-item. `space` holds SEARCH_SPACE entries.
// The barriers make each level's writes visible to the next level's reads; the caller puts another
// between two searches, so that the second does not overwrite what the first still reads.
INLINE Candidate group_best(Candidate mine, local Candidate *space) {
#if PTX
    mine = lanes_best(mine, 32);
    if (ITEM % 32 == 0) space[ITEM / 32] = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    return lanes_best(space[ITEM % (THREADS / 32)], 32);
#elif SUBGROUPS
    Key key = sub_group_reduce_max(mine.key);
    uint row = sub_group_reduce_min(mine.key == key ? mine.row : NO_ROW);
    if (get_sub_group_local_id() == 0) space[get_sub_group_id()] = candidate(key, row);
    barrier(CLK_LOCAL_MEM_FENCE);
    Candidate best = space[0];
    for (int i = 1; i < get_num_sub_groups(); i++) best = better(best, space[i]);
    return best;
#else
    space[SEARCH_FAN + ITEM] = mine;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ITEM < SEARCH_FAN) space[ITEM] = best_among(space + SEARCH_FAN + ITEM, SEARCH_FAN, THREADS / SEARCH_FAN);
    barrier(CLK_LOCAL_MEM_FENCE);
    return best_among(space, 1, SEARCH_FAN);
#endif
}
