// Tridiagonal systems with one right-hand side each, with LAPACK's pivots. A group takes THREADS / `lanes` of them
// through local memory, in tiles of `lanes` runs of RUN steps.
//
// U is never written out, since reading the matrix twice moves less. On the way down, a system's first work-item
// eliminates, and notes the row that it carries into each run. On the way up, each work-item repeats one run from
// its note, and the first one substitutes.
//
//   RUN    a power of two
//   TINY   see checks/last_pivot.h
#include "banded/band.h"
#include "checks/last_pivot.h"
#include "common/fetch.h"

// Systems are numbered by (outer, inner): the member and the column of b, or the other way round.
// A group's systems are consecutive in `inner`, which is the batch stride of every View.
typedef struct {
    long first_group;
    Band a;
    View b, x, notes;
    PivotViews pivots;
    long a_outer, b_outer, x_outer;  // strides
    long inner_count, inner_is_member;
    long lanes;  // a power of two that divides THREADS
} Job;

// The entries of a row from the step's column onwards, and its right-hand side.
typedef struct {
    scalar first, second, third, y;
} Row;

// Before step k its slot holds row k + 1, and after it row k of U.
typedef struct {
    scalar first[THREADS * (RUN + 1)], second[THREADS * (RUN + 1)], third[THREADS * (RUN + 1)], y[THREADS * (RUN + 1)];
} Tile;

typedef struct {
    int systems;        // in this group
    int lanes, length;  // a system's work-items, and its steps in a tile. It takes one slot more
} Shape;

// The entries of a tile that a work-item moves: at most RUN, evenly spaced in global memory and in the tile.
typedef struct {
    long offset, stride;
    int slot, slot_stride, count;
} Share;

// Of a tile's first `steps`. Neighbouring work-items take neighbouring entries of global memory.
INLINE Share share_of(Shape shape, long system_stride, long step_stride, int steps) {
    bool along = !system_stride || abs(step_stride) <= abs(system_stride);
    bool by_systems = along && shape.length <= THREADS;  // the work-item keeps to one step, or else to one system
    int side = by_systems ? shape.length : along ? shape.lanes : DIVIDED(THREADS, shape.lanes);
    int system = along ? DIVIDED(ITEM, side) : ITEM & (side - 1), step = along ? ITEM & (side - 1) : DIVIDED(ITEM, side);
    int apart = by_systems ? DIVIDED(THREADS, side) : shape.lanes;
    Share share;
    share.offset = system * system_stride + step * step_stride;
    share.stride = apart * (by_systems ? system_stride : step_stride);
    share.slot = system * (shape.length + 1) + step;
    share.slot_stride = apart * (by_systems ? shape.length + 1 : 1);
    int left = by_systems ? shape.systems - system : steps - step;
    share.count = system < shape.systems && step < steps ? DIVIDED(left + apart - 1, apart) : 0;
    return share;
}

// The other slots get zeros.
INLINE void load_line(local scalar *to, global const scalar *from, Share share) {
    from += share.offset;
    to += share.slot;
    _Pragma("unroll 8") for (int r = 0; r < RUN; r++, from += share.stride, to += share.slot_stride)
        copy_entry_or_zero_async(to, from, r < share.count);
}

INLINE void load_tile(local Tile *tile, global const scalar *a, global const scalar *b, const Job *job, Shape shape, int k) {
    View v = job->a.view;
    long step = v.row_stride + v.col_stride;
    int count = job->a.n - 1 - k;
    a += k * step + v.row_stride;
    load_line(tile->first, a, share_of(shape, v.batch_stride, step, job->a.below ? count : 0));
    load_line(tile->second, a + v.col_stride, share_of(shape, v.batch_stride, step, count));
    load_line(tile->third, a + 2 * v.col_stride, share_of(shape, v.batch_stride, step, job->a.above ? count - 1 : 0));
    load_line(tile->y, b + (k + 1) * job->b.row_stride, share_of(shape, job->b.batch_stride, job->b.row_stride, count));
    COPY_COMMIT();
    COPY_WAIT(0);
}

// The run that starts at step k and at this slot. Returns the row that is carried on.
INLINE Row eliminate_run(local Tile *tile, int slot, int k, Band band, Row carried, Pivots *found) {
    int n = band.n;
    _Pragma("unroll 4") for (int stop = min(k + RUN, n); k < stop; k++, slot++) {
        Row fresh = {conjugate_if(band.conjugate, tile->first[slot]), conjugate_if(band.conjugate, tile->second[slot]),
                     conjugate_if(band.conjugate, tile->third[slot]), tile->y[slot]};
        bool swap = key_of(fresh.first) > key_of(carried.first);
        Row pivot = swap ? fresh : carried, other = swap ? carried : fresh;
        scalar multiplier = divide(other.first, divisor_of(pivot.first));
        carried.first = minus_product(other.second, multiplier, pivot.second);
        carried.second = minus_product(other.third, multiplier, pivot.third);
        carried.y = minus_product(other.y, multiplier, pivot.y);
        if (RARELY(n <= TINY && k == n - 2)) carried.first = last_pivot_of(carried.first, multiplier, pivot.second);
        tile->first[slot] = pivot.first;
        tile->second[slot] = pivot.second;
        tile->third[slot] = pivot.third;
        tile->y[slot] = pivot.y;
        note_pivot(found, pivot.first, k);
    }
    return carried;
}

KERNEL tridiagonal(global const scalar *a, global const scalar *b, global scalar *x, global scalar *notes,
                   global int *info, global real *largest, global uint *status, Job job) {
    SHARED Tile tile;
    int n = job.a.n, lanes = THREADS == 1 ? 1 : job.lanes, most = THREADS / lanes, length = lanes * RUN;
    uint group = GROUP(job), groups = (job.inner_count - 1) / most + 1, outer = group / groups;
    long inner = (long)(group - outer * groups) * most;
    Shape shape = {(int)min((long)most, job.inner_count - inner), lanes, length};
    int system = ITEM / lanes, lane = ITEM % lanes, base = system * (length + 1), last = (n - 1) / length * length;
    bool works = system < shape.systems, leads = works && lane == 0;
    a += at(job.a.view, inner, 0, 0) + outer * job.a_outer;
    b += at(job.b, inner, 0, 0) + outer * job.b_outer;
    x += at(job.x, inner, 0, 0) + outer * job.x_outer;
    notes += at(job.notes, outer * job.inner_count + inner + system, 0, 0);
    long apart = job.notes.col_stride;

    Row carried = {ZERO, ZERO, ZERO, ZERO};
    if (leads) {
        carried.first = entry_of(a - job.a.view.offset, job.a, system, 0, 0);
        carried.second = entry_of(a - job.a.view.offset, job.a, system, 0, 1);
        carried.y = b[system * job.b.batch_stride];
    }
    Pivots found = {0, 0}, again = {0, 0};
    ROLLED for (int start = 0; start < n; start += length) {
        barrier(CLK_LOCAL_MEM_FENCE);  // the last tile has been used
        load_tile(&tile, a, b, &job, shape, start);
        barrier(CLK_LOCAL_MEM_FENCE);  // the tile, to each system's first work-item
        ROLLED for (int k = start; k < (leads ? min(start + length, n) : 0); k += RUN) {
            global scalar *note = notes + k / RUN * job.notes.row_stride;
            if (start < last) note[0] = carried.first, note[apart] = carried.second, note[2 * apart] = carried.y;
            carried = eliminate_run(&tile, base + k - start, k, job.a, carried, &found);
        }
    }
    if (leads && (job.inner_is_member ? outer : inner + system) == 0)
        record_pivots(found, info, largest, job.pivots, job.inner_is_member ? inner + system : outer, 0, status);

    scalar next = ZERO, after_next = ZERO;
    ROLLED for (int start = last; start >= 0; start -= length) {
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);  // the last tile has been stored; and the notes, to all
        int k = start + lane * RUN;
        if (start < last && works) {
            global const scalar *note = notes + k / RUN * job.notes.row_stride;
            carried.first = note[0], carried.second = note[apart], carried.y = note[2 * apart];
        }
        if (start < last) load_tile(&tile, a, b, &job, shape, start);
        barrier(CLK_LOCAL_MEM_FENCE);  // the tile, to the runs
        if (start < last && works) eliminate_run(&tile, base + k - start, k, job.a, carried, &again);
        barrier(CLK_LOCAL_MEM_FENCE);  // U, to each system's first work-item
        int count = min(length, n - start);
        _Pragma("unroll 4") for (int slot = base + (leads ? count : 0) - 1; slot >= base; slot--) {
            scalar rest = minus_product(minus_product(tile.y[slot], tile.third[slot], after_next), tile.second[slot], next);
            after_next = next;
            tile.y[slot] = next = divide(rest, divisor_of(tile.first[slot]));
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // the unknowns, to the work-items that store them
        Share share = share_of(shape, job.x.batch_stride, job.x.row_stride, count);
        global scalar *to = x + start * job.x.row_stride + share.offset;
        _Pragma("unroll 4") for (int r = 0; r < share.count; r++, to += share.stride) *to = tile.y[share.slot + r * share.slot_stride];
    }
}
