// Packs the rows of a matrix as the lines of update/halves.h. A group takes 8 lines.
//
// A complex product becomes a real one. The rows of A and C are read as pairs of reals, and each entry of B
// becomes the block [re, im; -im, re].
#include "update/halves.h"

typedef struct {
    long first_group;
    View packed, in;
    long rows, cols;
    long lines, words;  // in a row of `packed`, and in each half of a line; zeros fill them up
    long blocks;        // 1 for a complex B, whose rows give two lines each
} Job;

#define TOP 0x1p13f  // scale_for leaves a number under 4
#define TERMS (4 * SPLIT)  // of a line, in one Words

INLINE void read_terms(float terms[TERMS], Job job, global const scalar *in, int line, int first) {
    int row = line >> job.blocks;
    UNROLL for (int k = 0; k < TERMS; k += 1 + COMPLEX) {
        int col = (first + k) >> COMPLEX;
        scalar x = row < job.rows && col < job.cols ? in[at(job.in, 0, row, col)] : ZERO;
#if COMPLEX
        if (job.blocks) x = line % 2 ? make_real2(x.y, x.x) : conjugate(x);
        terms[k + 1] = x.y;
#endif
        terms[k] = real_part(x);
    }
}

KERNEL split(global float *packed, global const scalar *in, Job job) {
    int line = GROUP(job) * 8 + ITEM % 8, lines = job.lines, count = job.words / 4;
    float terms[TERMS], scale = 1;
    packed += at(job.packed, 0, line / lines, 0);
#if FLOAT16
    SHARED Key peaks[THREADS];
    Key peak = as_key(0x1p-100f);  // keeps the scale finite
    for (int index = ITEM / 8; index < count; index += THREADS / 8) {
        read_terms(terms, job, in, line, index * TERMS);
        UNROLL for (int k = 0; k < TERMS; k++) peak = max(peak, as_key(fabs(terms[k])));
    }
    peaks[ITEM] = peak;
    barrier(CLK_LOCAL_MEM_FENCE);  // the shares of each line's largest entry, to all who scale that line
    for (int item = ITEM % 8; item < THREADS; item += 8) peak = max(peak, peaks[item]);
    scale = scale_for(peak, false) * TOP;
    if (ITEM < 8) packed[2 * job.words * lines + line % lines] = scale_for(peak, true) / TOP;
#endif
    _Pragma("unroll 2") for (int index = ITEM / 8; index < count; index += THREADS / 8) {
        read_terms(terms, job, in, line, index * TERMS);
        Words high, low;
        UNROLL for (int w = 0; w < 4; w++) {
            float x[SPLIT];
            UNROLL for (int k = 0; k < SPLIT; k++) x[k] = terms[w * SPLIT + k] * scale;
            high.at[w] = to_halves(x);
            UNROLL for (int k = 0; k < SPLIT; k++) x[k] = (x[k] - half_in(high.at[w], k)) * LOW_SCALE;
            low.at[w] = to_halves(x);
        }
        global Step *step = (global Step *)packed + (index / 2 * lines + line % lines) / 8;
        step->high[index % 2][ITEM % 8] = high;
        step->low[index % 2][ITEM % 8] = low;
    }
}
