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
    ROLLED for (int i = 0; i < LANES; i++) mine = better(mine, space[ITEM - LANE + i]);
    return mine;
#endif
}

// Takes both by value, so that the compiler does not make it an index into the registers.
INLINE scalar choose(bool first, scalar a, scalar b) { return first ? a : b; }

// Whether `mine` is the crew's best. In a warp, the key's leading 32 bits nearly always decide.
INLINE bool crew_winner(Candidate mine, local Candidate *space) {
#if IN_WARP
    uint high = leading_bits(mine.key);
    bool leading = (high == lanes_max(high, LANES)) & (mine.row != NO_ROW);
    if (popcount(lanes_vote(leading)) == 32 / LANES) return leading;
#endif
    return crew_best(mine, space).row == mine.row;
}

// Returns `info`. `piv` is spread over the crew like a vector. Only LEAN uses `b`, and eliminates it too.
INLINE int factor_tile(local Tile *tile, int piv[OWNED], scalar b[OWNED], int n, local Candidate *space) {
    local scalar *t = tile->entry;
    int info = 0;
#if LANES == 1
#define RUN MIN(SIZE, 8)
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
        for (int c = 0; c <= j; c++) u[c] = ZERO;  // so that whole vectors can be updated
        for (int i = j + 1; i < n; i++) {
            local scalar *row = t + i * PITCH;
            scalar l = divide(row[j], pivot);
            ROLLED for (int c = j / RUN * RUN; c < SIZE; c += RUN) {
                scalar run[RUN];
                UNROLL for (int k = 0; k < RUN; k++) run[k] = minus_product(row[c + k], l, u[c + k]);
                UNROLL for (int k = 0; k < RUN; k++) row[c + k] = run[k];
            }
            row[j] = l;
        }
    }
#else
    // Rows in registers. As in a panel, a swap only exchanges two positions, and each elimination also
    // shifts the row left, so that column j is always a[s][0] and the loop can stay rolled.
#define OWN_ROW(s) (t + min(LANE + (s) * LANES, SIZE - 1) * PITCH)
#define FOR_LIVE(c) UNROLL for (int c = 0; c < SIZE; c++) if (c < SIZE - done)
    scalar a[OWNED][SIZE];
    int position[OWNED];
    FOR_SLOTS(s) {
        position[s] = LANE + s * LANES < n ? LANE + s * LANES : -1;
        UNROLL for (int c = 0; c < SIZE; c++) a[s][c] = OWN_ROW(s)[c];
    }
    UNROLL for (int done = 0; done < SIZE; done += ROUND) ROLLED for (int j = done; j < min(done + ROUND, n); j++) {
        Candidate mine;
        bool second = false;
        FOR_SLOTS(s) {
            Candidate row = position[s] >= j ? candidate(key_of(a[s][0]), position[s]) : NO_CANDIDATE;
            if (s == 0 || beats(row, mine)) mine = row, second = s;
        }
#if LEAN  // the pivot row goes straight to its place in U, after its position and its entry of b
        local scalar *u = (local scalar *)tile + j * (PITCH + 1) + 2;
        if (j == 0 && IN_WARP) crew_barrier();  // all rows are read before U overwrites them
        if (crew_winner(mine, space)) {
            u[-2] = from_real(as_real((Key)mine.row));
            u[-1] = choose(second, b[OWNED - 1], b[0]);
            FOR_LIVE(c) u[c] = choose(second, a[OWNED - 1][c], a[0][c]);
        }
        crew_barrier();  // the pivot row, to those that eliminate with it
        int p = as_key(real_part(u[-2]));
#else
        local scalar *u = tile->passed[j % 2];
        if (crew_winner(mine, space)) {
            tile->winner[j % 2] = mine.row << 8 | (LANE + second * LANES);
            FOR_LIVE(c) u[c] = choose(second, a[OWNED - 1][c], a[0][c]);
        }
        crew_barrier();  // the pivot row, to those that eliminate with it
        int p = tile->winner[j % 2] >> 8, origin = tile->winner[j % 2] & 255;
#endif
        if (key_of(u[0]) == 0 && !info) info = j + 1;
        Divisor pivot = divisor_of(u[0]);
        scalar l[OWNED];
        FOR_SLOTS(s) {
            position[s] = after_swap(position[s], j, p);
            l[s] = divide(a[s][0], pivot);
            if (LANE + s * LANES == j) piv[s] = p;
        }
        // Rows that are done go on too, on numbers that nobody reads: it saves a branch.
        FOR_LIVE(c) if (c > 0) FOR_SLOTS(s) a[s][c - 1] = minus_product(a[s][c], l[s], u[c]);
#if LEAN
        FOR_SLOTS(s) b[s] = minus_product(b[s], l[s], u[-1]);
#else
        FOR_OWN(c, 0, n - j) if (SLOT(c) * LANES < SIZE - done) t[origin * PITCH + j + c] = u[c];
        FOR_SLOTS(s) if (position[s] > j) OWN_ROW(s)[j] = l[s];
#endif
    }
#if LEAN
    FOR_OWN(i, 0, n) b[SLOT(i)] = ((local scalar *)tile)[i * (PITCH + 1) + 1];
#else
    crew_barrier();  // each row of U, to its owner
    FOR_SLOTS(s) UNROLL for (int c = 0; c < SIZE; c++) a[s][c] = OWN_ROW(s)[c];
    crew_barrier();  // all rows are read before they are put in order
    FOR_SLOTS(s) if (position[s] >= 0) {
        UNROLL for (int c = 0; c < SIZE; c++) t[position[s] * PITCH + c] = a[s][c];
        tile->order[position[s]] = LANE + s * LANES;
    }
    crew_barrier();  // the factors and the order, to the solves
#endif
#endif
    return info;
}
