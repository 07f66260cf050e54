// Factors the matrix in a tile, leaving L and U there and the row permutation in `tile->order`.
#include "small_tile.cl"

#define CREW_SEARCH_SPACE (IN_WARP || LANES == 1 ? 1 : CREWS == 1 ? SEARCH_SPACE : THREADS)

#define RUN (SIZE <= 8 ? 1 : SIZE <= 32 ? 4 : 8)  // columns that are skipped together once they are done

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
    // A row to a work-item, in registers. As in a panel, a swap only exchanges two positions. Each
    // elimination also shifts the row left, so that column j is always a[0] and the loop can stay rolled.
    scalar a[SIZE];
    local scalar *mine = t + min(LANE, SIZE - 1) * PITCH;
    int position = LANE < n ? LANE : -1;
    UNROLL for (int c = 0; c < SIZE; c++) a[c] = mine[c];
#define FOR_LIVE(c) \
    UNROLL for (int run = 0; run < SIZE; run += RUN) if (run == 0 || run < n - j) \
        UNROLL for (int c = run; c < run + RUN; c++) if (c < SIZE)
    FOR_COLUMNS(j, n) {
        // The lane rides in the low bits of the position, where it cannot affect the order.
        Candidate best = crew_best(position >= j ? candidate(key_of(a[0]), position * LANES + LANE) : NO_CANDIDATE, space);
        int p = best.row / LANES, owner = best.row % LANES;
        local scalar *u = tile->passed[j % 2];
        position = after_swap(position, j, p);
        if (position == j) FOR_LIVE(c) u[c] = a[c];
        if (LANE == j) piv[0] = p;
        if (best.key == 0 && !info) info = j + 1;
        crew_barrier();  // the pivot row, to those that eliminate with it
        scalar l = divide(a[0], divisor_of(u[0]));
        if (LANE < n - j) t[owner * PITCH + j + LANE] = u[LANE];
        if (position > j) mine[j] = l;
        // Rows that are done go on too, on numbers that nobody reads: it saves a branch.
        FOR_LIVE(c) if (c > 0) a[c - 1] = minus_product(a[c], l, u[c]);
    }
    crew_barrier();  // each row of U, to its owner
    UNROLL for (int c = 0; c < SIZE; c++) a[c] = mine[c];
    crew_barrier();  // all rows are read before they are put in order
    if (position >= 0) {
        UNROLL for (int c = 0; c < SIZE; c++) t[position * PITCH + c] = a[c];
        tile->order[position] = LANE;
    }
    crew_barrier();  // the factors and the order, to the solves
#endif
    return info;
}
