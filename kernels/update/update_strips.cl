// Applies one panel after another to strips of columns, a group to a strip. With several panels there
// are no swaps, and this is a blocked forward substitution.
#include "update/strip.h"

typedef struct {
    long first_group;
    StripJob strips;
} Job;

typedef struct {
    StripStorage strip;
    scalar chunk[CHUNK_SPACE] ALIGNED;
} Storage;

RESERVE_SHARED(Storage)
KERNEL update_strips(global scalar *x, global const scalar *l, global const int *piv, Job whole) {
    LARGE_SHARED(Storage, shared);
    StripJob job = whole.strips;
    Strip s = strip_of(job, GROUP(whole) / strips_in_all(job), GROUP(whole) % strips_in_all(job), x, l, piv);
    ROLLED for (int left = job.count; left > 0; left -= WIDTH) {
        scalar sinking[TOP_TURNS];
        s.count = min(left, WIDTH);
        solve_strip(job, s, &shared.strip, sinking, shared.chunk, s.count, s.rows);
        finish_strip(job, s, &shared.strip, sinking, shared.chunk, s.count, s.rows, true);
        s.x += WIDTH * s.pitch;
        s.l += WIDTH * (job.l.row_stride + job.l.col_stride);
        s.rows -= WIDTH;
    }
}
