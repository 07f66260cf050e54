// Forward substitution for one right-hand side by many groups in one launch: x = inverse(T) * b.
//
// Group k owns a band of BLOCKS * WIDTH rows. It subtracts each earlier band of unknowns as that is posted,
// solves its own block by block, and posts them, in words that carry their tag (see sync/mailbox.h).
//
// No group depends on another's progress: one that tires of waiting solves all the earlier bands
// itself, and posts the very words that their owners would. That is why x must not overlap b.
//
//   BLOCKS   1 or 2
//   ROUGH    1: a group inverts its diagonal blocks while it waits, which halves the time from one to the
//            next. The error then grows with a block's condition, which suits only an estimate.
#define LOADERS (4 * WIDTH)  // work-items to a block
#include "sync/mailbox.h"
#include "solve/triangle.h"

typedef struct {
    long first_group;
    View t, b, x, mail;
    long size, columns, conjugate, spin_limit;
} Job;

#define HEIGHT (BLOCKS * WIDTH)
#define SLICES 8  // work-items that share a pair of rows: enough to read whole sectors in either direction
#define PAIRS (WIDTH / 2)
#define EACH (WIDTH / SLICES)
#define FOR_PAIR(r) UNROLL for (int r = 0; r < 2; r++)
#define FOR_EACH(k, blocks) UNROLL for (int k = 0; k < (blocks) * EACH; k++)
#define BAND_WORDS (HEIGHT * SCALAR_WORDS)

// In place, a column by a work-item. It is scaled like the diagonal entry, so that it cannot overflow for that one's size.
INLINE void invert(local Triangle *t, int j) {
    scalar column[WIDTH];
    if (j < WIDTH) {
        real one = UNIT ? 1 : 1 / t->diagonal[UNIT ? 0 : j].scale;
        UNROLL for (int i = 0; i < WIDTH; i++) column[i] = from_real(i == j ? one : 0);
        solve_triangle(column, t);
    }
    warp_barrier();  // the triangle is read before it is replaced
    if (j < WIDTH) UNROLL for (int i = 0; i < WIDTH; i++) t->column[j][i] = column[i];
}

INLINE scalar row_times(local const Triangle *inverse, int i, local const scalar *x) {
    scalar sums[4] = {ZERO, ZERO, ZERO, ZERO};
    UNROLL for (int j = 0; j < WIDTH; j++) sums[j % 4] = minus_product(sums[j % 4], inverse->column[j][i], -x[j]);
    return sums[0] + sums[1] + (sums[2] + sums[3]);
}

// Minus a work-item's share of a row times the unknowns of so many blocks.
INLINE scalar minus_dot(const scalar *entries, local const scalar *x, const int blocks, bool conjugated) {
    scalar sums[2] = {ZERO, ZERO};
    FOR_EACH(k, blocks) sums[k % 2] = minus_product(sums[k % 2], conjugate_if(conjugated, entries[k]), x[k * SLICES]);
    return sums[0] + sums[1];
}

KERNEL trsv_chain(global const scalar *t, global const scalar *b, global scalar *x, global MailWord *mail, Job job) {
    SHARED Triangle triangles[BLOCKS];
    SHARED scalar known[2][HEIGHT] ALIGNED, partial[SLICES][WIDTH + 1], unknowns[HEIGHT] ALIGNED;
    SHARED int gave_up[2];
    int size = job.size, bands = (size + HEIGHT - 1) / HEIGHT, spin_limit = job.spin_limit;
    uint column = GROUP(job) % (uint)job.columns, link = GROUP(job) / (uint)job.columns;  // columns share T in the cache
    int member = link / bands, own = link % bands, part = ITEM / LOADERS, loader = ITEM % LOADERS;
    Mailbox box = {0, mail + at(job.mail, member * job.columns + column, 0, 0), 1};
    bool along = rows_are_dense(job.t);
    int row = along ? loader / SLICES : loader % PAIRS, slice = along ? loader % SLICES : loader / PAIRS;
    long step = SLICES * job.t.col_stride;
    t += at(job.t, member, 0, 0);

    ROLLED for (int band = own; band <= own; band++) {
        int top = band * HEIGHT, corner = top + part * WIDTH, earlier = 0;
        TriangleShare share = read_triangle(t + corner * (job.t.row_stride + job.t.col_stride), job.t, size - corner, loader);
        if (ITEM < HEIGHT) unknowns[ITEM] = top + ITEM < size ? b[at(job.b, member, top + ITEM, column)] : ZERO;
        write_triangle(triangles + part, share, job.t, job.conjugate, loader);
        if (ITEM == 0) gave_up[0] = gave_up[1] = false;
        barrier(CLK_LOCAL_MEM_FENCE);  // the triangles; and the cleared flags, before anyone raises one
        if (ROUGH) invert(triangles + part, loader);

        global const scalar *entry[2];
        scalar beside[2][EACH];  // the second block's rows, under the first
        FOR_PAIR(r) {
            entry[r] = t + min(corner + row + r * PAIRS, size - 1) * job.t.row_stride + slice * job.t.col_stride;
            global const scalar *inside = entry[r] + top * job.t.col_stride;
            FOR_EACH(k, 1) beside[r][k] = part && corner < size ? *inside : ZERO, inside += step;
        }
        scalar far[2] = {ZERO, ZERO}, near[2] = {ZERO, ZERO};  // short sums of short sums round far less than one long one
        ROLLED for (; earlier < band; earlier++) {
            scalar entries[2][BLOCKS * EACH];
            FOR_PAIR(r) FOR_EACH(k, BLOCKS) entries[r][k] = *entry[r], entry[r] += step;
            ROLLED for (int w = ITEM; w < BAND_WORDS; w += THREADS) {
                MailWord word;
                do word = get(box.rows + earlier * BAND_WORDS + w);
                while (is_stale(box, word) && spin_limit > 0 && spin_limit--);
                if (is_stale(box, word)) gave_up[earlier % 2] = true;
                ((local uint *)known[earlier % 2])[w] = word;
            }
            barrier(CLK_LOCAL_MEM_FENCE);  // the earlier unknowns or the flag, to the whole group
            if (gave_up[earlier % 2]) break;
            if (earlier % 16 == 0) FOR_PAIR(r) far[r] += near[r], near[r] = ZERO;
            FOR_PAIR(r) near[r] += minus_dot(entries[r], known[earlier % 2] + slice, BLOCKS, job.conjugate);
        }
        bool complete = earlier == band;

        ROLLED for (int block = 0; block < BLOCKS && top < size; block++, top += WIDTH) {
            local const Triangle *triangle = triangles + block;
            local scalar *unknown = unknowns + block * WIDTH;
            if (part == block) FOR_PAIR(r) partial[slice][row + r * PAIRS] = far[r] + near[r];
            barrier(CLK_LOCAL_MEM_FENCE);  // the partial sums, to the work-item that adds up each row
            if (ITEM < WIDTH) {
                scalar sums[SLICES];
                UNROLL for (int s = 0; s < SLICES; s++) sums[s] = partial[s][ITEM];
                UNROLL for (int s = SLICES - 1; s > 0; s--) sums[(s - 1) / 2] += sums[s];
                unknown[ITEM] = (unknown[ITEM] + sums[0]) * (ROUGH && !UNIT ? triangle->diagonal[UNIT ? 0 : ITEM].scale : 1);
            }
            warp_barrier();  // the right-hand side, to the first warp
#if ROUGH
            scalar solved = ITEM < WIDTH ? row_times(triangle, ITEM, unknown) : ZERO;
            warp_barrier();  // it is read before it is replaced
            if (ITEM < WIDTH) unknown[ITEM] = solved;
#else
            if (ITEM < 32) solve_by_warp(triangle, unknown, 1, 1, ITEM);
#endif
            barrier(CLK_LOCAL_MEM_FENCE);  // the unknowns, to those that post them and to the later blocks
            if (complete && ITEM < WIDTH * SCALAR_WORDS) put(box, box.rows + top * SCALAR_WORDS + ITEM, ((local uint *)unknown)[ITEM]);
            if (complete && band == own && ITEM < min(WIDTH, size - top)) x[at(job.x, member, top + ITEM, column)] = unknown[ITEM];
            if (part > block) FOR_PAIR(r) near[r] += minus_dot(beside[r], unknown + slice, 1, job.conjugate);
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // our own posts, to our reads for the next band
        if (!complete) band = -1;
    }
}
