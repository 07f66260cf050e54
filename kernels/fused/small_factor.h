// Factors the matrix in a tile, leaving L and U there, with the row permutation and the pivots.
//
//   TINY   the largest order whose last pivot follows checks/last_pivot.h
#include "checks/last_pivot.h"
#include "fused/small_border.h"

// Whether `mine` is the tile group's best. In a warp, the key's leading 32 bits nearly always decide.
INLINE bool tile_group_winner(Candidate mine, local Candidate *space) {
#if IN_WARP
    uint high = leading_bits(mine.key);
    bool leading = (high == lanes_max(high, LANES)) & (mine.row != NO_ROW);
    if (popcount(lanes_vote(leading)) == 32 / LANES) return leading;
#endif
    return tile_group_best(mine, space).row == mine.row;
}

// Only SOLVE_ONLY uses `b`, and eliminates it too. Only DIRECT uses `matrix` and its `pitch`.
INLINE Outcome factor_tile(local Tile *tile, global const scalar *matrix, long pitch, scalar b[OWNED], int n,
                           local Candidate *space) {
    local scalar *t = ENTRIES(tile);
    Outcome outcome = {0, false};
#if LANES == 1
#define RUN MIN(SIZE, 8)
    for (int i = 0; i < n; i++) tile->order[i] = i;
    for (int j = 0; j < n; j++) {
        Candidate best = NO_CANDIDATE;
        for (int i = j; i < n; i++) best = better(best, candidate(key_of(t[i * PITCH + j]), i));
        int p = best.row;
        note_pivot(&outcome, j, p, best.key);
        record_swap(tile, j, p);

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
            if (SIZE <= TINY && j == n - 2) row[i] = last_pivot_of(row[i], l, u[i]);
        }
    }
#else
    int border = n - CORE;
#if SOLVE_ONLY
    if (SIZE > CORE) FOR_OWN(i, 0, n) t[i * PITCH + n] = b[SLOT(i)];
#else
    FOR_OWN(i, 0, n) tile->order[i] = i;
#endif
    if (SIZE > CORE) {
        tile_group_barrier();
        factor_border(tile, n, &outcome, space);
    }

    // Rows in registers. As in a panel, a swap only exchanges two positions, and each elimination also
    // shifts the row left, so that column j is always a[s][0] and the loop can stay rolled.
#define HELD ((CORE + LANES - 1) / LANES)
#define FOR_HELD(s) UNROLL for (int s = 0; s < HELD; s++)
#define OWN_ROW(s) (core + min(LANE + (s) * LANES, CORE - 1) * PITCH)
#define FOR_LIVE(c) UNROLL for (int c = 0; c < CORE; c++) if (c < CORE - done)
#if SCALAR_BYTES == 4  // selecting one word costs less than storing in two branches
#define PASS_ROW(u) FOR_LIVE(c) u[c] = choose(second, a[HELD - 1][c], a[0][c])
#else  // as in panel/on_chip.h
#define PASS_ROW(u) FOR_HELD(s) if (HELD == 1 || position[s] == (int)mine.row) FOR_LIVE(c) u[c] = a[s][c]
#endif
    local scalar *core = t + border * (PITCH + 1);
    scalar a[HELD][CORE];
    int position[HELD];
    FOR_HELD(s) {
        position[s] = LANE + s * LANES < CORE ? LANE + s * LANES : -1;
#if DIRECT
        global const Vector *row = (global const Vector *)(matrix + max(position[s], 0) * pitch);
        UNROLL for (int c = 0; c < CORE; c += VECTOR_LENGTH) {
            Vector vector = row[c / VECTOR_LENGTH];
            UNROLL for (int e = 0; e < VECTOR_LENGTH; e++) a[s][c + e] = vector.at[e];
        }
#else
        UNROLL for (int c = 0; c < CORE; c++) a[s][c] = OWN_ROW(s)[c];
#endif
        if (SOLVE_ONLY && SIZE > CORE) b[s] = OWN_ROW(s)[CORE];
    }
    ROLLED for (int k = -border; k < 0; k++) {
        scalar l[HELD];
        FOR_HELD(s) l[s] = OWN_ROW(s)[k];
        UNROLL for (int c = 0; c < CORE; c++) FOR_HELD(s) a[s][c] = minus_product(a[s][c], l[s], core[k * PITCH + c]);
        if (SOLVE_ONLY) FOR_HELD(s) b[s] = minus_product(b[s], l[s], core[k * PITCH + CORE]);
    }
    UNROLL for (int done = 0; done < CORE; done += ROUND) ROLLED for (int j = done; j < min(done + ROUND, CORE); j++) {
        Candidate mine;
        bool second = false;
        FOR_HELD(s) {
            Candidate row = position[s] >= j ? candidate(key_of(a[s][0]), position[s]) : NO_CANDIDATE;
            if (s == 0 || beats(row, mine)) mine = row, second = s;
        }
#if SOLVE_ONLY  // the pivot row goes straight to its place in U, after its position and its entry of b
        local scalar *u = core + j * (PITCH + 1);
        if (j == 0 && IN_WARP) tile_group_barrier();  // all rows are read before U overwrites them
        if (tile_group_winner(mine, space)) {
            u[-2] = from_real(as_real((Key)mine.row));
            u[-1] = choose(second, b[HELD - 1], b[0]);
            PASS_ROW(u);
        }
        tile_group_barrier();  // the pivot row, to those that eliminate with it
        int p = as_key(real_part(u[-2]));
#else
        local scalar *u = tile->passed[j % 2];
        if (tile_group_winner(mine, space)) {
            tile->winner[j % 2] = mine.row << 8 | (LANE + second * LANES);
            tile->pivot[border + j] = border + mine.row;
            PASS_ROW(u);
        }
        tile_group_barrier();  // the pivot row, to those that eliminate with it
        int p = tile->winner[j % 2] >> 8, origin = tile->winner[j % 2] & 255;
#endif
        note_pivot(&outcome, border + j, border + p, key_of(u[0]));
        Divisor pivot = divisor_of(u[0]);
        scalar l[HELD];
        FOR_HELD(s) {
            position[s] = after_swap(position[s], j, p);
            l[s] = divide(a[s][0], pivot);
        }
        // Rows that are done go on too, on numbers that nobody reads: it saves a branch.
        FOR_LIVE(c) if (c > 0) FOR_HELD(s) a[s][c - 1] = minus_product(a[s][c], l[s], u[c]);
        if (SIZE <= TINY && j == CORE - 2) FOR_HELD(s) a[s][0] = last_pivot_of(a[s][0], l[s], u[1]);
#if SOLVE_ONLY
        FOR_HELD(s) b[s] = minus_product(b[s], l[s], u[-1]);
#else
        FOR_OWN(c, 0, CORE - j) if (SLOT(c) * LANES < CORE - done) core[origin * PITCH + j + c] = u[c];
        FOR_HELD(s) if (position[s] > j) OWN_ROW(s)[j] = l[s];
#endif
    }
#if SOLVE_ONLY
    FOR_OWN(i, 0, n) b[SLOT(i)] = t[i * PITCH + (i < border ? n : i - 1)];
#else
    tile_group_barrier();  // each row of U, to its owner
    int origin[HELD];
    FOR_HELD(s) {
        origin[s] = tile->order[border + min(LANE + s * LANES, CORE - 1)];
        UNROLL for (int c = 0; c < CORE; c++) a[s][c] = OWN_ROW(s)[c];
    }
    tile_group_barrier();  // all rows are read before they are put in order
    FOR_HELD(s) if (position[s] >= 0) {
        UNROLL for (int c = 0; c < CORE; c++) core[position[s] * PITCH + c] = a[s][c];
        tile->order[border + position[s]] = origin[s];
    }
    ROLLED for (int k = -border; k < 0; k++) {
        FOR_HELD(s) a[s][0] = OWN_ROW(s)[k];
        tile_group_barrier();
        FOR_HELD(s) if (position[s] >= 0) core[position[s] * PITCH + k] = a[s][0];
    }
    tile_group_barrier();  // the factors and the order, to the solves
#endif
#endif
    return outcome;
}
