// Brings a warp's block of a medium matrix up to date with all the factors so far, read from global memory.
//
// Terms are subtracted one by one in the order of plain elimination, so equal rows cancel exactly;
// except for single precision on tensor cores, which rounds once.
//
// The block is `height` rows by `runs` runs. Of every 8 rows, lane 4g + t holds a quarter of each run of one.
#include "fused/medium_tile.h"
#include "common/mma.h"

#define QUARTER (WIDTH / 4)
#define LANE_ROW (ITEM % 32 / 4)
#define LANE_PART (ITEM % 4)
#define FOR_DOWN(i) UNROLL for (int i = 0; i < 4; i++) if (8 * i < height)
#define FOR_RUNS(r) UNROLL for (int r = 0; r < 32 / WIDTH; r++) if (r < runs)
#define FOR_QUARTER(e) UNROLL for (int e = 0; e < QUARTER; e++)

// The place in a row of U from which to read `length` entries. Past those in use, the last ones repeat.
INLINE int within_row(const Factors *f, int place, const int length) { return min(place, used_columns(f) - length); }

// Each of the three forms says which row of the 8 a lane holds, which columns, and how. Its `subtract_run` is
//
//   sums -= L[rows, done : done + WIDTH] * U[done : done + WIDTH, left :]
#if TENSOR && !COMPLEX
typedef double Sums[4][32 / WIDTH][2][2];
#define HELD_ROW (DOUBLE ? LANE_ROW & 1 | (LANE_ROW & 2) << 1 | (LANE_ROW & 4) >> 1 : LANE_ROW)  // spreads over the banks
#define LANE_COLUMN COLUMN_AT(4 * LANE_PART)
#define ENTRY_COLUMN(e) COLUMN_AT(e)
#define SET_SUM(sums, e, value) sums[e % 2][e / 2] = value
#define GET_SUM(sums, e) sums[e % 2][e / 2]

INLINE void subtract_run(const Factors *f, Sums sums, global scalar *const rows[4], int done, int left,
                         const int height, const int runs) {
    Vector l[QUARTER / VECTOR_LENGTH][4];
    real2 u[QUARTER][32 / WIDTH];
    UNROLL for (int k = 0; k < QUARTER / VECTOR_LENGTH; k++) FOR_DOWN(i) l[k][i] = ((global Vector *)(rows[i] + done) + LANE_PART)[4 * k];
    FOR_QUARTER(k) FOR_RUNS(r)
        u[k][r] = *(global real2 *)stored_at(f, done + 4 * k + LANE_PART, within_row(f, left + r * WIDTH + 2 * LANE_ROW, 2));
    FOR_QUARTER(k) FOR_DOWN(i) if (i % 2 == 0) FOR_RUNS(r) UNROLL for (int q = 0; q < 2; q++)
        mma(sums[i][r][q], sums[i + 1][r][q], l[k / VECTOR_LENGTH][i].at[k % VECTOR_LENGTH], l[k / VECTOR_LENGTH][i + 1].at[k % VECTOR_LENGTH],
            -(q ? u[k][r].y : u[k][r].x));
}
#elif TENSOR  // a complex row is a real one of twice the length
typedef double Sums[4][32 / WIDTH][QUARTER][2];
#define HELD_ROW LANE_ROW
#define LANE_COLUMN LANE_PART
#define ENTRY_COLUMN(e) (4 * e)
#define SET_SUM(sums, e, value) sums[e][0] = (value).x, sums[e][1] = (value).y
#define GET_SUM(sums, e) make_real2(sums[e][0], sums[e][1])

INLINE void subtract_run(const Factors *f, Sums sums, global scalar *const rows[4], int done, int left,
                         const int height, const int runs) {
    int g = LANE_ROW, t = LANE_PART;
    double l[WIDTH / 2][4], u[WIDTH / 2][32 / WIDTH][QUARTER];
    UNROLL for (int k = 0; k < WIDTH / 2; k++) {
        FOR_DOWN(i) l[k][i] = ((global double *)(rows[i] + done) + t)[4 * k];
        FOR_RUNS(r) FOR_QUARTER(q) {
            global scalar *entry = stored_at(f, done + 2 * k + t / 2, within_row(f, left + r * WIDTH, WIDTH) + g / 2);
            u[k][r][q] = ((global double *)entry + (g ^ t) % 2)[8 * q];
        }
    }
    UNROLL for (int k = 0; k < WIDTH / 2; k++) FOR_DOWN(i) FOR_RUNS(r) FOR_QUARTER(q)
        mma_8_rows(sums[i][r][q], l[k][i], t % 2 > g % 2 ? u[k][r][q] : -u[k][r][q]);
}
#else
typedef scalar Sums[4][32 / WIDTH][QUARTER];
#define HELD_ROW LANE_ROW
#define LANE_COLUMN (LANE_PART * VECTOR_LENGTH)
#define ENTRY_COLUMN(e) (e / VECTOR_LENGTH * 4 * VECTOR_LENGTH + e % VECTOR_LENGTH)
#define SET_SUM(sums, e, value) sums[e] = value
#define GET_SUM(sums, e) sums[e]

INLINE void subtract_run(const Factors *f, Sums sums, global scalar *const rows[4], int done, int left,
                         const int height, const int runs) {
    Vector l[4], u;
    FOR_WIDTH(k) {
        if (k % VECTOR_LENGTH == 0) FOR_DOWN(i) l[i] = *(global Vector *)(rows[i] + done + k);
        FOR_RUNS(r) FOR_QUARTER(e) {
            int place = within_row(f, left + r * WIDTH + LANE_COLUMN + ENTRY_COLUMN(e), VECTOR_LENGTH);
            if (e % VECTOR_LENGTH == 0) u = *(global Vector *)stored_at(f, done + k, place);
            FOR_DOWN(i) sums[i][r][e] = minus_product(sums[i][r][e], l[i].at[k % VECTOR_LENGTH], u.at[e % VECTOR_LENGTH]);
        }
    }
}
#endif

// Entry (i, c) of the block is `block[i * down + c * across]`, and belongs to position top + i and column left + c.
INLINE void update_block(const Factors *f, local scalar *block, const int down, const int across, const int height,
                         const int runs, int top, int left, int depth) {
    local scalar *held = block + HELD_ROW * down + LANE_COLUMN * across;
#define HELD(i, r, e) held[8 * i * down + (r * WIDTH + ENTRY_COLUMN(e)) * across]
    Sums sums;
    global scalar *rows[4];
    FOR_DOWN(i) {
        rows[i] = stored_at(f, top + 8 * i + HELD_ROW, 0);
        FOR_RUNS(r) FOR_QUARTER(e) SET_SUM(sums[i][r], e, HELD(i, r, e));
    }
    ROLLED for (int done = 0; done < depth; done += WIDTH) subtract_run(f, sums, rows, done, left, height, runs);
    FOR_DOWN(i) FOR_RUNS(r) FOR_QUARTER(e) HELD(i, r, e) = GET_SUM(sums[i][r], e);
}
