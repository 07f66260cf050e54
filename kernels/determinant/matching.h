// Powers of two for the rows and the columns, after which the pivots do not depend on the units of either.
//
//   MEMORY   where the matrix and the lists lie: `local` or `global`
//
// Dividing each line by its largest entry is not enough: that entry may be in no large term of the determinant.
// So each column is matched with a row, such that the matched entries form about the largest term, and the powers
// bring those entries close to 1 and no other above 2. This is the assignment problem on the entries' exponents,
// and the powers are its dual variables. A tile group solves it by shortest augmenting paths.
//
// An entry within SLACK powers of two of its column's largest is good enough to be matched. So an ordinary matrix
// keeps its rows as they are, and gets LAPACK's pivots; most of its columns are matched at once, on the diagonal.
#include "checks/powers.h"
#include "fused/tile_group.h"

#define ZERO_POWER (-(1 << 24))  // 0 is taken for two to this power, and so is matched only if every term is 0
#define FAR (1 << 30)            // beyond any distance

#define FOR_LINES(j, n) for (int j = LANE; j < (n); j += LANES)

enum { WAITING, MATCHED, ALONE };  // a row is ALONE if only its matched entry counts

typedef struct {
    MEMORY int *row_powers, *col_powers;
    MEMORY int *states;     // of the rows
    MEMORY int *owners;     // the row that each column is matched with, or -1
    MEMORY int *distances;  // of the columns, from the row that is looking for one; inverted once they are final
    MEMORY int *before;     // the previous column on that path, or -1
} Matching;

typedef struct {
    MEMORY const scalar *entries;
    long row_stride, col_stride;
    int n;  // 0 for a spare tile group
} Matrix;

// `powers` holds two lists, and `lists` four.
INLINE Matching matching_in(MEMORY int *powers, MEMORY int *lists, int n) {
    Matching m = {powers, powers + n, lists, lists + n, lists + 2 * n, lists + 3 * n};
    return m;
}

INLINE scalar entry_of(Matrix a, int i, int j) { return a.entries[i * a.row_stride + j * a.col_stride]; }
INLINE int exponent_of(scalar x) { return is_zero(x) ? ZERO_POWER : power_of(x); }

// Makes the tile group's writes to the lists visible to its reads, and parts two searches.
INLINE void lists_barrier(void) {
#if IN_WARP || LANES == 1
    tile_group_barrier();
#else
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif
}

INLINE Candidate agree_on(Candidate mine, local Candidate *space) {
    mine = tile_group_best(mine, space);
    lists_barrier();
    return mine;
}

// Tile groups that share their barriers stay in a loop for as long as one of them needs to.
INLINE bool any_companion(bool needs, local Candidate *space) {
#if IN_WARP
    needs = lanes_vote(needs);
#elif LANES > 1 && TILE_GROUPS > 1
    space[ITEM].key = needs;
    barrier(CLK_LOCAL_MEM_FENCE);  // each need, to the companions
    for (int other = 0; other < THREADS; other += LANES) needs |= space[other].key != 0;
    barrier(CLK_LOCAL_MEM_FENCE);  // all are read before the next search
#endif
    return needs;
}

// Whether there are only zeros above the diagonal. For most matrices, the first row tells.
INLINE bool is_lower(Matrix a, local Candidate *space) {
    bool found = a.n > 1 && !(is_zero(entry_of(a, 0, 1)) && is_zero(entry_of(a, 0, a.n - 1)));
    FOR_LINES(j, found ? 0 : a.n) _Pragma("unroll 4") for (int i = 0; i < j; i++) found |= !is_zero(entry_of(a, i, j));
    return !agree_on(candidate(found, 0), space).key;
}

// Finds a column for the row `root`, if there is such a row, by Dijkstra's search. Once the `steps` are used up,
// any column will do.
INLINE void add_row(Matching m, Matrix a, int root, int slack, int *steps, local Candidate *space) {
    int n = root < 0 ? 0 : a.n, i = root, last = -1, reach = 0;
    FOR_LINES(j, n) m.distances[j] = FAR;
    ROLLED while (any_companion(i >= 0, space)) {
        Candidate mine = NO_CANDIDATE;
        if (i >= 0 && --*steps < 0) slack = FAR;
        FOR_LINES(j, i >= 0 ? n : 0) {
            int distance = m.distances[j], gap = m.row_powers[i] + m.col_powers[j] - exponent_of(entry_of(a, i, j));
            int by_this_row = reach + (gap > slack ? gap : 0);
            if (by_this_row < distance) m.distances[j] = distance = by_this_row, m.before[j] = last;
            if (distance >= 0) mine = better(mine, candidate((uint)(FAR - distance) * 2 + (m.owners[j] < 0), j));
        }
        Candidate nearest = agree_on(mine, space);  // on a tie, a column without a row
        if (i >= 0) {
            last = nearest.row, reach = FAR - (int)(nearest.key / 2), i = m.owners[last];
            if (last % LANES == LANE) m.distances[last] = ~reach;
        }
    }
    FOR_LINES(j, n) if (m.distances[j] < 0 && j != last) {  // this keeps the matched entries as they are
        m.col_powers[j] += reach - ~m.distances[j];
        m.row_powers[m.owners[j]] -= reach - ~m.distances[j];
    }
    lists_barrier();  // the path, to the first lane
    if (n && LANE == 0) {
        m.row_powers[root] -= reach;
        m.states[root] = MATCHED;
        for (int j = last; j >= 0; j = m.before[j]) m.owners[j] = m.before[j] < 0 ? root : m.owners[m.before[j]];
    }
    lists_barrier();  // the new matching, to all
}

// Starts from powers under which no entry reaches 2, each written by the lane that owns its line. Returns whether
// they changed, or entries are to be left out. `steps` becomes negative if there were too few.
//
// Row swaps ruin a lower triangle. For the determinant alone, the diagonal stands in for any triangle. Where the
// `whole` matrix counts, a lower one gets no slack, which makes its diagonal the largest.
INLINE bool match(Matching m, Matrix a, bool whole, int *steps, local Candidate *space) {
    Matrix transposed = {a.entries, a.col_stride, a.row_stride, a.n};
    bool lower = is_lower(a, space), diagonal = !whole && (is_lower(transposed, space) || lower), changed = diagonal;
    int slack = lower ? 0 : SLACK;
    FOR_LINES(j, a.n) {
        int power = exponent_of(entry_of(a, j, j));
        if (diagonal) m.row_powers[j] = 0, m.col_powers[j] = power;
        bool matched = m.row_powers[j] + m.col_powers[j] - power <= slack;
        m.owners[j] = matched ? j : -1;
        m.states[j] = diagonal ? ALONE : matched ? MATCHED : WAITING;
    }
    ROLLED for (;;) {
        uint first = NO_ROW;
        FOR_LINES(i, a.n) if (m.states[i] == WAITING) first = min(first, (uint)i);
        int root = agree_on(candidate(0, first), space).row;
        if (!any_companion(root >= 0, space)) return changed;
        changed |= root >= 0;
        add_row(m, a, root, slack, steps, space);
    }
}

// Entry (i, j), divided by its powers. An inf counts as a huge number if it is matched, and otherwise as NaN.
// A matched zero stays, and leaves a pivot of exactly zero; or with `fill`, it counts as a tiny number.
INLINE scalar balanced(Matching m, int i, int j, scalar entry, bool fill) {
    int shift = -m.row_powers[i] - m.col_powers[j];
    bool matched = m.owners[j] == i;
    if (!matched && !is_finite(entry)) return NOT_A_NUMBER;
    if (!matched && m.states[i] == ALONE) return ZERO;
    if (abs(shift) <= EXPONENT_BIAS / 2) return times_real(entry, as_real((Key)(EXPONENT_BIAS + shift) << FRACTION_BITS));
    return fill && matched && is_zero(entry) ? shifted(ONE, ZERO_POWER + shift) : shifted(entry, shift);
}
