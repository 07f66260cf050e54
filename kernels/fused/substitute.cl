// Solves with factors or a triangle that fit in local memory, in one launch: the row swaps and the substitutions.
//
//   SPACE   bytes of local memory, which the host shares out among a group's tiles
//
// A tile holds one matrix's factors and a strip of its right-hand sides. Its work-items spread over the strip's
// columns, and those to spare over its rows. Sizes are arguments, so one kernel serves every shape.
#include "common/fetch.h"
#include "fused/substitution_job.h"

#define STEP 4  // rows that a work-item takes at a time; zeros fill a tile up to a multiple of this

typedef struct {
    long first_group;
    Substitution substitution;
    long strip, tiles;                    // columns in a tile, and tiles in a group
    long x_at, diagonal_at, piv_at, end;  // where a tile's parts lie, in bytes
} Job;

typedef struct ALIGNED {
    uchar bytes[SPACE];
} Storage;

typedef struct ALIGNED {
    scalar at[STEP];
} Run;

// A work-item's part of a block: rows `i`, `i + down` and so on, and likewise for the columns.
typedef struct {
    int i, j, down, across;
} Part;

typedef struct {
    local scalar *lu, *x;
    local Divisor *diagonal;
    local int *piv;
    int size, cols, x_pitch;
    Part part;  // of x
} Tile;

// A gap after every STEP rows spreads those that are read together over the banks.
#define ROW(base, i, pitch, gap) ((base) + (i) * (pitch) + (uint)(i) / STEP * (gap))
#define LU_ROW(t, i) ROW(t.lu, i, t.size, VECTOR_LENGTH)
#define X_ROW(t, i) ROW(t.x, i, t.x_pitch, 1)

// Unrolling would take a division to count the turns.
#define FOR_PART_DOWN(r, part, from, to) ROLLED for (int r = (from) + part.i; r < (to); r += part.down)
#define FOR_PART_ACROSS(c, part, cols) ROLLED for (int c = part.j; c < (cols); c += part.across)

// Neighbours go along a row of `cols`, or else down a column of `rows`.
INLINE Part part_of(uint lane, uint lanes, uint rows, uint cols, bool along) {
    uint near = min(along ? cols : rows, lanes), far = lanes / near;
    int first = lane < near * far ? lane % near : INT_MAX / 2, second = lane < near * far ? lane / near : INT_MAX / 2;
    Part by_rows = {second, first, (int)far, (int)near}, by_columns = {first, second, (int)near, (int)far};
    return along ? by_rows : by_columns;
}

// n rows of `cols` entries, or only their `lower` triangle, filled up to height x width.
INLINE void fetch_part(local scalar *to, int pitch, int gap, int height, int width, global const scalar *from, View v, int n,
                       int cols, bool lower, Part part) {
    FOR_PART_ACROSS(j, part, width) {
        int top = lower ? j : 0, bottom = j < cols ? n : 0;
        global const scalar *entry = from + part.i * v.row_stride + j * v.col_stride;
        FOR_PART_DOWN(i, part, 0, height) {
            copy_entry_or_zero_async(ROW(to + j, i, pitch, gap), entry, top <= i && i < bottom);
            entry += part.down * v.row_stride;
        }
    }
}

// `backwards` ends a solve. If the row that was solved last is not finite, the first row stays so.
INLINE void swap_rows(Tile t, int n, const bool backwards) {
    if (t.part.i == 0) FOR_PART_ACROSS(c, t.part, t.cols) {
        scalar first = t.x[c];
        _Pragma("unroll 4") for (int k = 0; k < n; k++) {
            int j = backwards ? n - 1 - k : k;
            local scalar *upper = X_ROW(t, j) + c, *lower = X_ROW(t, t.piv[j]) + c;
            scalar entry = *upper;
            *upper = *lower;
            *lower = entry;
        }
        if (backwards && !is_finite(first)) t.x[c] = NOT_A_NUMBER;
    }
}

// Each turn subtracts the latest STEP unknowns from the rows that remain. Whoever has the nearest solves for them.
INLINE void sweep(Tile t, const bool forward, bool unit, bool conjugated) {
#define FOR_STEP(j) UNROLL for (int j##_ = 0, j = forward ? 0 : STEP - 1; j##_ < STEP; j##_++, j += forward ? 1 : -1)
    int steps = t.size / STEP;
    ROLLED for (int done = 0; done < steps; done++) {
        int latest = STEP * (forward ? done - 1 : steps - done);
        FOR_PART_ACROSS(c, t.part, t.cols) {
            scalar known[STEP], own[STEP];
            if (done) FOR_STEP(j) known[j] = X_ROW(t, latest)[j * t.x_pitch + c];
            FOR_PART_DOWN(step, t.part, done, done ? steps : 1) {
                int top = STEP * (forward ? step : steps - 1 - step);
                local const scalar *rows = LU_ROW(t, top);
                local scalar *x = X_ROW(t, top) + c;
                FOR_STEP(i) own[i] = x[i * t.x_pitch];
                if (done) FOR_STEP(i) {
                    Run run = *(local const Run *)(rows + i * t.size + latest);
                    FOR_STEP(j) own[i] = minus_product(own[i], conjugate_if(conjugated, run.at[j]), known[j]);
                }
                if (step == done) FOR_STEP(i) {
                    Run run = *(local const Run *)(rows + i * t.size + top);
                    FOR_STEP(j) if (j_ < i_) own[i] = minus_product(own[i], conjugate_if(conjugated, run.at[j]), own[j]);
                    if (!unit) own[i] = divide(own[i], t.diagonal[top + i]);
                }
                FOR_STEP(i) x[i * t.x_pitch] = own[i];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // the new unknowns and the other rows, to all who share their column
    }
}

RESERVE_SHARED(Storage)
KERNEL substitute(global scalar *x, global const scalar *lu, global const scalar *b, global const int *piv,
                  global int *info, global uint *status, Job launch) {
    LARGE_SHARED(Storage, shared);
    Substitution job = launch.substitution;
    uint tiles = launch.tiles, lanes = THREADS / tiles, lane = ITEM % lanes, own = min(ITEM / lanes, tiles - 1);
    uint strip = launch.strip, strips = ((uint)job.columns + strip - 1) / strip;
    long index = (long)GROUP(launch) * tiles + own, member = strips == 1 ? index : index / strips;
    int left = (index - member * strips) * strip, n = job.n, size = (n + STEP - 1) / STEP * STEP;
    int cols = min((int)job.columns - left, (int)strip);
    if (ITEM >= tiles * lanes || member >= job.batch_count) lane = THREADS;  // only keeps the others company at barriers
    bool both = job.sweeps == 2, conjugated = COMPLEX && job.conjugated, bad = false;

    local uchar *bytes = shared.bytes + own * (uint)launch.end;
    Tile t = {(local scalar *)bytes, (local scalar *)(bytes + launch.x_at), (local Divisor *)(bytes + launch.diagonal_at),
              (local int *)(bytes + launch.piv_at), size, cols, (int)strip | 1, part_of(lane, lanes, n, cols, true)};
    fetch_part(t.lu, size, VECTOR_LENGTH, size, size, lu + at(job.lu, member, 0, 0), job.lu, n, n, !both,
               part_of(lane, lanes, size, size, rows_are_dense(job.lu)));
    fetch_part(t.x, t.x_pitch, 1, size, cols, b + at(job.b, member, 0, left), job.b, n, cols, false,
               rows_are_dense(job.b) ? t.part : part_of(lane, lanes, size, cols, false));
    COPY_COMMIT();
    if (piv && lane < lanes) ROLLED for (int j = lane; j < n; j += lanes) t.piv[j] = given_pivot(job, piv, member, j, &bad, status);
    COPY_WAIT(0);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // the tile, to all who share it; b is read before x replaces it

    if (lane < lanes) ROLLED for (int j = lane; j < size; j += lanes)
        t.diagonal[j] = given_divisor(j < n ? conjugate_if(conjugated, LU_ROW(t, j)[j]) : ONE, bad);
    if (info && lane == lanes - 1 && left == 0) {
        int first = 0;
        _Pragma("unroll 4") for (int j = n; j > 0; j--) first = key_of(LU_ROW(t, row_named(job, j))[row_named(job, j)]) ? first : j;
        record_info(job, info, member, first, status);
    }
    if (piv && !job.transposed) swap_rows(t, n, false);
    barrier(CLK_LOCAL_MEM_FENCE);  // the divisors, to those that solve
    sweep(t, true, !job.transposed, conjugated);
    if (both) sweep(t, false, job.transposed, conjugated);
    if (piv && job.transposed) swap_rows(t, n, true);
    barrier(CLK_LOCAL_MEM_FENCE);  // the swapped rows, to those that store them
    x += at(job.x, member, 0, left);
    FOR_PART_ACROSS(c, t.part, cols) {
        bool lost = job.nan && !is_finite(X_ROW(t, both ? 0 : n - 1)[c]);
        FOR_PART_DOWN(i, t.part, 0, n) x[i * job.x.row_stride + c * job.x.col_stride] = lost ? NOT_A_NUMBER : X_ROW(t, i)[c];
    }
}
