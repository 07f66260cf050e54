// Forward substitution for one right-hand side by many groups in one launch: x = inverse(T) * b.
//
// Group k owns rows [k * WIDTH, (k + 1) * WIDTH). It subtracts each earlier block of unknowns as that
// is posted, solves its own and posts them, in words that carry their tag (see sync/mailbox.h).
//
// No group depends on another's progress: one that tires of waiting solves all the earlier blocks
// itself, and posts the very words that their owners would. That is why x must not overlap b.
//
//   ROUGH   1: a group inverts its diagonal block while it waits, which halves the time from one block to the
//           next. The error then grows with that block's condition, which suits only an estimate.
#include "sync/mailbox.h"
#include "solve/triangle.h"

typedef struct {
    long first_group;
    View t, b, x, mail;
    long size, columns, conjugate, spin_limit;
} Job;

#define SLICES (THREADS / WIDTH)
#define EACH (WIDTH / SLICES)
#define FOR_EACH(k) UNROLL for (int k = 0; k < EACH; k++)
#define BLOCK_WORDS (WIDTH * SCALAR_WORDS)

typedef scalar Inverse[ROUGH ? WIDTH : 1][WIDTH + 1];

// A column by a work-item. It is scaled like the diagonal entry, so that it cannot overflow for that one's size.
INLINE void invert(local const Triangle *t, local Inverse *inverse) {
    scalar column[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) column[i] = from_real(i != ITEM ? 0 : UNIT ? 1 : 1 / t->diagonal[UNIT ? 0 : i].scale);
    solve_triangle(column, t);
    UNROLL for (int i = 0; i < WIDTH; i++) (*inverse)[ROUGH ? ITEM : 0][i] = column[i];
}

INLINE scalar row_times(local const Inverse *inverse, int i, local const scalar *x) {
    scalar sums[4] = {ZERO, ZERO, ZERO, ZERO};
    UNROLL for (int j = 0; j < WIDTH; j++) sums[j % 4] = minus_product(sums[j % 4], (*inverse)[ROUGH ? j : 0][i], -x[j]);
    return sums[0] + sums[1] + (sums[2] + sums[3]);
}

KERNEL trsv_chain(global const scalar *t, global const scalar *b, global scalar *x, global MailWord *mail, Job job) {
    SHARED Triangle triangle;
    SHARED scalar known[2][WIDTH] ALIGNED, partial[SLICES][WIDTH + 1], unknown[WIDTH] ALIGNED;
    SHARED Inverse inverse;
    SHARED int gave_up[2];
    int size = job.size, blocks = (size + WIDTH - 1) / WIDTH, own = GROUP(job) % blocks, spin_limit = job.spin_limit;
    uint system = GROUP(job) / blocks, member = system / (uint)job.columns, column = system % (uint)job.columns;
    Mailbox box = {0, mail + at(job.mail, system, 0, 0), 1};
    bool along = rows_are_dense(job.t);
    int row = along ? ITEM / SLICES : ITEM % WIDTH, slice = along ? ITEM % SLICES : ITEM / WIDTH;
    t += at(job.t, member, 0, 0);

    ROLLED for (int block = own; block <= own; block++) {
        int top = block * WIDTH, earlier = 0;
        TriangleShare share = read_triangle(t + top * (job.t.row_stride + job.t.col_stride), job.t, size - top, ITEM);
        scalar given = ITEM < min(WIDTH, size - top) ? b[at(job.b, member, top + ITEM, column)] : ZERO;
        write_triangle(&triangle, share, job.t, job.conjugate, ITEM);
        if (ITEM == 0) gave_up[0] = gave_up[1] = false;
        barrier(CLK_LOCAL_MEM_FENCE);  // the triangle; and the cleared flags, before anyone raises one
        bool inverted = ROUGH && block > 1;  // the first have no time to spare
        if (inverted && ITEM < WIDTH) invert(&triangle, &inverse);

        global const scalar *entry = t + min(top + row, size - 1) * job.t.row_stride + slice * job.t.col_stride;
        scalar far = ZERO, near = ZERO;  // short sums of short sums round far less than one long one
        ROLLED for (; earlier < block; earlier++) {
            scalar entries[EACH];
            FOR_EACH(k) entries[k] = *entry, entry += SLICES * job.t.col_stride;
            ROLLED for (int w = ITEM; w < BLOCK_WORDS; w += THREADS) {
                MailWord word;
                do word = get(box.rows + earlier * BLOCK_WORDS + w);
                while (is_stale(box, word) && spin_limit > 0 && spin_limit--);
                if (is_stale(box, word)) gave_up[earlier % 2] = true;
                ((local uint *)known[earlier % 2])[w] = word;
            }
            barrier(CLK_LOCAL_MEM_FENCE);  // the earlier unknowns or the flag, to the whole group
            if (gave_up[earlier % 2]) break;
            scalar sums[2] = {ZERO, ZERO};
            FOR_EACH(k) sums[k % 2] = minus_product(sums[k % 2], conjugate_if(job.conjugate, entries[k]),
                                                    known[earlier % 2][k * SLICES + slice]);
            if (earlier % 16 == 0) far += near, near = ZERO;
            near += sums[0] + sums[1];
        }
        bool complete = earlier == block;

        partial[slice][row] = far + near;
        barrier(CLK_LOCAL_MEM_FENCE);  // the partial sums, to the work-item that adds up each row
        if (ITEM < WIDTH) {
            scalar sum = partial[0][ITEM];
            UNROLL for (int s = 1; s < SLICES; s++) sum += partial[s][ITEM];
            unknown[ITEM] = (given + sum) * (inverted && !UNIT ? triangle.diagonal[UNIT ? 0 : ITEM].scale : 1);
        }
        warp_barrier();  // the right-hand side, to the first warp
        scalar solved = inverted && ITEM < WIDTH ? row_times(&inverse, ITEM, unknown) : ZERO;
        if (ROUGH) warp_barrier();  // it is read before it is replaced
        if (inverted && ITEM < WIDTH) unknown[ITEM] = solved;
        if (!inverted && ITEM < 32) solve_by_warp(&triangle, unknown, 1, 1, ITEM);
        warp_barrier();  // the unknowns, to those that post them
        if (ITEM < 32 && complete) {
            for (int w = ITEM; w < BLOCK_WORDS; w += 32) put(box, box.rows + block * BLOCK_WORDS + w, ((local uint *)unknown)[w]);
            if (block == own && ITEM < min(WIDTH, size - top)) x[at(job.x, member, top + ITEM, column)] = unknown[ITEM];
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // our own posts, to our reads for the next block
        if (!complete) block = -1;
    }
}
