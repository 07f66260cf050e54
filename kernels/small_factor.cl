// Factors the matrix in a tile, leaving L and U there and the row permutation in `tile->order`.
#include "small_tile.cl"

#define CREW_SEARCH_SPACE (IN_WARP || LANES == 1 ? 1 : CREWS == 1 ? SEARCH_SPACE : THREADS)

// The best of the crew's candidates. A crew_barrier must come before the next search.
INLINE Candidate crew_best(Candidate mine, local Candidate *space) {
#if IN_WARP
    return lanes_best(mine, LANES);
#elif LANES == 1
    return mine;
#elif CREWS == 1
    return group_best(mine, space);
#else
    space[ITEM] = mine;
    crew_barrier();
    ROLLED for (int i = 0; i < SIZE; i++) mine = better(mine, space[ITEM - LANE + i]);
    return mine;
#endif
}

// Returns `info`. `piv` is spread over the crew like a vector.
INLINE int factor_tile(local Tile *tile, int piv[OWNED], int n, local Candidate *space) {
    local scalar *t = tile->entry;
    int info = 0;
#if LANES == 1
    for (int i = 0; i < n; i++) tile->order[i] = i;
    for (int j = 0; j < n; j++) {
        Candidate best = NO_CANDIDATE;
        for (int i = j; i < n; i++) best = better(best, candidate(key_of(t[i * PITCH + j]), i));
        if (best.key == 0 && !info) info = j + 1;
        int p = piv[j] = best.row, origin = tile->order[p];
        tile->order[p] = tile->order[j];
        tile->order[j] = origin;

        scalar u[SIZE];
        for (int c = 0; c < SIZE; c++) u[c] = t[p * PITCH + c];
        for (int c = 0; c < SIZE; c++) t[p * PITCH + c] = t[j * PITCH + c];
        for (int c = 0; c < SIZE; c++) t[j * PITCH + c] = u[c];
        Divisor pivot = divisor_of(u[j]);
        for (int i = j + 1; i < n; i++) {  // whole rows, masked, so that the loop becomes vector code
            local scalar *row = t + i * PITCH;
            scalar l = divide(row[j], pivot);
            for (int c = 0; c < SIZE; c++) row[c] = c > j ? minus_product(row[c], l, u[c]) : c == j ? l : row[c];
        }
    }
#else
    // A row to a work-item, in registers. As in a panel, a swap only exchanges two positions.
    scalar a[SIZE];
    int position = LANE < n ? LANE : -1;
    UNROLL for (int c = 0; c < SIZE; c++) a[c] = t[min(LANE, SIZE - 1) * PITCH + c];
    crew_barrier();  // all rows are read before U overwrites them
    FOR_COLUMNS(j, n) {
        Candidate best = crew_best(position >= j ? candidate(key_of(a[j]), position) : NO_CANDIDATE, space);
        position = after_swap(position, j, best.row);
        if (position == j) UNROLL for (int c = j; c < SIZE; c++) t[j * PITCH + c] = a[c];
        if (LANE == j) piv[0] = best.row;
        if (best.key == 0 && !info) info = j + 1;
        crew_barrier();  // the pivot row, to those that eliminate with it
        // Rows that are done go on too, on numbers that nobody reads: it saves a branch.
        a[j] = divide(a[j], divisor_of(t[j * PITCH + j]));
        UNROLL for (int c = j + 1; c < SIZE; c++) a[c] = minus_product(a[c], a[j], t[j * PITCH + c]);
    }
    UNROLL for (int c = 0; c < SIZE - 1; c++) if (c < position) t[position * PITCH + c] = a[c];
    if (position >= 0) tile->order[position] = LANE;
    crew_barrier();  // L and the order, to the solves
#endif
    return info;
}
