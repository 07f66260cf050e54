// A warp's block of a matrix product, for NVIDIA's tensor cores and in portable form.
//
// A warp, meaning 32 consecutive work-items, sums a WARP_ROWS x WARP_COLS block. In each 8 x 8 square
// of it, lane 4g + t holds row g, columns 2t and 2t + 1.
#include "common/mma.h"

#define SQUARES_DOWN (WARP_ROWS / 8)
#define SQUARES_ACROSS (WARP_COLS / 8)
#define LANE_ROW (ITEM % 32 / 4)
#define LANE_PAIR (ITEM % 4)
#define FOR_DOWN(i) UNROLL for (int i = 0; i < SQUARES_DOWN; i++)
#define FOR_ACROSS(j) UNROLL for (int j = 0; j < SQUARES_ACROSS; j++)
#define FOR_PAIR(e) UNROLL for (int e = 0; e < 2; e++)

#if TENSOR
typedef double Sum;
#else
typedef real Sum;
#endif
#ifndef PLANES
#define PLANES (1 + COMPLEX)  // real parts, then imaginary
#endif
typedef Sum Sums[PLANES][SQUARES_DOWN][SQUARES_ACROSS][2];

#if COMPLEX
#define PART(value, part) ((part) ? (value).y : (value).x)
#define SUM_AT(sums, i, j, e) make_real2((real)sums[0][i][j][e], (real)sums[1][i][j][e])
#else
#define PART(value, part) (value)
#define SUM_AT(sums, i, j, e) ((real)sums[0][i][j][e])
#endif

// A lane's operands for a few terms of the sum. The tensor cores spread four terms over the lanes of a row.
#define SPREAD (TENSOR ? 4 : 1)
#define HELD (TENSOR == 2 && !COMPLEX ? 2 : 1)
#define TERMS (HELD * SPREAD)
#define FOR_HELD(q) UNROLL for (int q = 0; q < HELD; q++) if (q * SPREAD < count)

typedef struct {
    scalar a[SQUARES_DOWN][HELD], b[SQUARES_ACROSS][HELD][TENSOR ? 1 : 2];
} Terms;

// Of a[0:WARP_ROWS, 0:count] and b[0:count, 0:WARP_COLS], where count is at most TERMS.
INLINE void load_terms(Terms *t, local const scalar *a, const int a_pitch, local const scalar *b, const int b_pitch,
                       const int count) {
    a += LANE_ROW * a_pitch + (TENSOR ? LANE_PAIR : 0);
    b += TENSOR ? LANE_PAIR * b_pitch + LANE_ROW : 2 * LANE_PAIR;
    FOR_ACROSS(j) FOR_HELD(q) FOR_PAIR(e) if (!TENSOR || !e) t->b[j][q][e] = b[q * SPREAD * b_pitch + 8 * j + e];
    FOR_DOWN(i) FOR_HELD(q) t->a[i][q] = a[8 * i * a_pitch + q * SPREAD];
}

// Adds their products, perhaps with the conjugate of a. Part u of a times part v of b belongs to part u ^ v of the
// sum, negated when both are imaginary.
INLINE void add_terms(Sums sums, const Terms *t, const int count, bool conjugated) {
#define A_PART(i, q, u) PART(conjugate_if(conjugated, t->a[i][q]), u)
#define B_PART(j, q, e, u, v) ((u) & (v) ? -PART(t->b[j][q][e], v) : PART(t->b[j][q][e], v))
#if TENSOR == 2 && !COMPLEX
    if (count == 8) {  // the same sums, in fewer instructions
        UNROLL for (int i = 0; i < SQUARES_DOWN; i += 2) FOR_ACROSS(j) {
            double a[2][2] = {{t->a[i][0], t->a[i + 1][0]}, {t->a[i][1], t->a[i + 1][1]}}, b[2] = {t->b[j][0][0], t->b[j][1][0]};
            mma_8_terms(sums[0][i][j], sums[0][i + 1][j], a, b);
        }
        return;
    }
#endif
    FOR_HELD(q) UNROLL for (int u = 0; u <= COMPLEX; u++) UNROLL for (int v = 0; v <= COMPLEX; v++) {
#if TENSOR
        UNROLL for (int i = 0; i < SQUARES_DOWN; i += 2) FOR_ACROSS(j)
            mma(sums[u ^ v][i][j], sums[u ^ v][i + 1][j], A_PART(i, q, u), A_PART(i + 1, q, u), B_PART(j, q, 0, u, v));
#else
        FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e) sums[u ^ v][i][j][e] = fma(A_PART(i, q, u), B_PART(j, q, e, u, v), sums[u ^ v][i][j][e]);
#endif
    }
}

// sums += a[0:WARP_ROWS, 0:terms] * b[0:terms, 0:WARP_COLS], for a power of two from 4.
INLINE void tile_multiply(Sums sums, local const scalar *a, const int a_pitch, local const scalar *b,
                          const int b_pitch, const int terms, bool conjugated) {
    UNROLL for (int k = 0; k < terms; k += TERMS) {
        Terms t;
        load_terms(&t, a + k, a_pitch, b + k * b_pitch, b_pitch, MIN(terms, TERMS));
        add_terms(sums, &t, MIN(terms, TERMS), conjugated);
    }
}

INLINE void clear_sums(Sums sums) {
    UNROLL for (int p = 0; p < PLANES; p++) FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e) sums[p][i][j][e] = 0;
}

typedef struct __attribute__((aligned(MIN(2 * SCALAR_BYTES, 16)))) {
    scalar at[2];
} Pair;

// A lane's entries in row i of the squares. `whole`: all exist, and pairs are aligned.
INLINE void load_pairs(Pair pairs[SQUARES_ACROSS], global const scalar *c, int cols, bool whole) {
    if (whole) {
        FOR_ACROSS(j) pairs[j] = *(global const Pair *)(c + 8 * j);
    } else {
        FOR_ACROSS(j) FOR_PAIR(e) pairs[j].at[e] = 8 * j + e < cols ? c[8 * j + e] : ZERO;
    }
}

INLINE void store_pairs(const Pair pairs[SQUARES_ACROSS], global scalar *c, int cols, bool whole) {
    if (whole) {
        FOR_ACROSS(j) *(global Pair *)(c + 8 * j) = pairs[j];
    } else {
        FOR_ACROSS(j) FOR_PAIR(e) if (8 * j + e < cols) c[8 * j + e] = pairs[j].at[e];
    }
}
