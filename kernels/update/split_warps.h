// The product of update/split_slices.h a warp at a time: by mma.sync, or in portable form.
#define PIECE 8

INLINE void copy_words(local float *to, global const float *from, const int count) {
    UNROLL for (int first = 0; first < count; first += 4 * THREADS)
        if (first + 4 * THREADS <= count || first + 4 * ITEM < count) copy_async(to + first + 4 * ITEM, from + first + 4 * ITEM, 4);
}

INLINE void copy_slice(local Slice *slice, global const float *a, global const float *b, bool exists) {
    if (exists) copy_words((local float *)slice->a, a, 2 * DEPTH * TILE_ROWS);
    if (exists) copy_words((local float *)slice->b, b, 2 * DEPTH * TILE_COLS);
}

#if PTX
typedef struct {
    Words a_high[WARP_ROWS / 16], a_low[WARP_ROWS / 16];  // each of 16 lines
    Words b[SQUARES_ACROSS];                              // two high words, then two low ones
} Piece;

// Lane 4g + t receives word t of line g from four blocks of 8 lines: `first`, and those so many Words after it.
INLINE Words load_words(local const Words *first, int second, int third) {
    Words x;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(x.at[0]), "=r"(x.at[1]), "=r"(x.at[2]), "=r"(x.at[3])
                     : "r"(shared_address(first + ITEM % 8 + ITEM / 8 % 2 * second + ITEM / 16 % 2 * third)) : "memory");
    return x;
}

INLINE void load_piece(Piece *piece, local const Slice *slice, int top, int left, const int k) {
    FOR_ACROSS(j) piece->b[j] = load_words(slice->b[k / 8][left / 8 + j].high[0], 8, 16);
    UNROLL for (int i = 0; i < WARP_ROWS / 16; i++) {
        local const Step *a = &slice->a[k / 8][top / 8 + 2 * i];
        piece->a_high[i] = load_words(a->high[0], 32, 8);
        piece->a_low[i] = load_words(a->low[0], 32, 8);
    }
}

INLINE void multiply_halves(float sums[4], Words a, Words b, int first) {
#if FLOAT16
#define MMA "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
#else
#define MMA "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
#endif
    __asm__(MMA " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[first]), "r"(b.at[first + 1]));
}

INLINE void add_piece(UpdateJob job, Sums sums, const Piece *piece) {
    UNROLL for (int i = 0; i < WARP_ROWS / 16; i++) FOR_ACROSS(j) {
        float sum[4] = {0, 0, 0, 0};
        multiply_halves(sum, piece->a_low[i], piece->b[j], 0);
        multiply_halves(sum, piece->a_high[i], piece->b[j], 2);
        UNROLL for (int s = 0; s < 4; s++) sum[s] *= 1 / LOW_SCALE;
        multiply_halves(sum, piece->a_high[i], piece->b[j], 0);
        UNROLL for (int s = 0; s < 4; s++) sums[0][2 * i + s / 2][j][s % 2] += sum[s];
    }
}
#else
typedef struct {
    local const Step *a, *b;
} Piece;

INLINE void load_piece(Piece *piece, local const Slice *slice, int top, int left, const int k) {
    piece->a = &slice->a[k / 8][top / 8];
    piece->b = &slice->b[k / 8][left / 8];
}

INLINE void add_piece(UpdateJob job, Sums sums, const Piece *piece) {
    FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e) {
        float high = 0, low = 0;
        ROLLED for (int k = 0; k < 8 * SPLIT; k++) {
#define TERM(halves, line) half_in(halves[k / SPLIT / 4][line].at[k / SPLIT % 4], k % SPLIT)
#define PRODUCT(x, y) TERM(piece->a[i].x, LANE_ROW) * TERM(piece->b[j].y, 2 * LANE_PAIR + e)
            high += PRODUCT(high, high);
            low += PRODUCT(high, low) + PRODUCT(low, high);
        }
        sums[0][i][j][e] += fma(low, 1 / LOW_SCALE, high);
    }
}
#endif
