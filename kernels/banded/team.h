// Elimination with partial pivoting by a few work-items, in place in global memory, where the cache holds the rows
// in use. A team takes one matrix and a share of its right-hand sides; the teams of a group keep in step.
//
// The working matrix has a spare entry at the left of each row. A step keeps its multipliers in the column before
// its own, so that they can be written while other work-items still search for the pivot.
#include "banded/band.h"
#include "checks/last_pivot.h"

typedef struct {
    View a, y;              // each team's working matrix and right-hand sides, with contiguous rows
    long count, parts;      // of teams, and of those that one system is divided among
    long columns, share;    // of right-hand sides in all, and for one team
    long lanes;             // work-items in a team: a power of two that divides THREADS,
    long across, y_across;  // of which so many stand side by side in a row of a, and of y
} Teams;

// How the Job of each kernel that works in teams starts.
#define TEAM_JOB_FIELDS long first_group; Band a; View b, x; Teams teams; PivotViews pivots;

typedef struct {
    global scalar *a, *y;
    long pitch, y_pitch;
    long system, member, part, first_column;
    int lane, lanes, across, y_across;
    int rows, cols, columns;  // all 0 for a spare team
    int below, reach;         // a step touches so many rows under the pivot, and so many columns after it
    bool records;             // this work-item is the one that keeps its matrix's Pivots
} Team;

INLINE Team team_of(Teams teams, uint group, global scalar *a, global scalar *y, int rows, int cols, int below, int reach) {
    Team t;
    t.lanes = THREADS == 1 ? 1 : teams.lanes;
    t.across = THREADS == 1 ? 1 : teams.across;
    t.y_across = THREADS == 1 ? 1 : teams.y_across;
    t.lane = ITEM & (t.lanes - 1);
    long index = (long)group * (THREADS / t.lanes) + ITEM / t.lanes, shares = (teams.columns - 1) / teams.share + 1;
    t.system = index / teams.parts;
    t.part = index - t.system * teams.parts;
    t.member = t.system / shares;
    t.first_column = (t.system - t.member * shares) * teams.share;
    t.a = a + at(teams.a, index, 0, 0);
    t.y = y + at(teams.y, index, 0, 0);
    t.pitch = teams.a.row_stride;
    t.y_pitch = teams.y.row_stride;
    t.rows = index < teams.count ? rows : 0;
    t.cols = index < teams.count ? cols : 0;
    t.columns = index < teams.count ? min(teams.share, teams.columns - t.first_column) : 0;
    t.below = below;
    t.reach = reach;
    t.records = t.lane == 0 && t.rows && t.first_column == 0;
    return t;
}

// The team's work-items share out the rows i < height and the columns j < width, `across` of them side by side.
#define FOR_ROWS(i, height, t, across) for (int i = DIVIDED((t)->lane, across); i < (height); i += DIVIDED((t)->lanes, across))
#define FOR_COLUMNS(j, width, t, across) for (int j = (t)->lane & ((across) - 1); j < (width); j += (across))

INLINE void swap_rows(const Team *t, global scalar *one, global scalar *other, int width) {
    for (int j = t->lane; j < width; j += t->lanes) {
        scalar kept = one[j];
        one[j] = other[j];
        other[j] = kept;
    }
}

// What step k works on: the pivot's place, its row of y, and the rows under it and the columns after it.
typedef struct {
    global scalar *corner, *y, *multipliers;
    int height, width;
    scalar pivot;
} Step;

// Finds the pivot, leaves the multipliers, and swaps the rest of the rows. For `last_of_tiny`, see last_pivot.h.
INLINE Step begin_step(const Team *t, int k, bool last_of_tiny) {
    global scalar *corner = t->a + k * (t->pitch + 1);
    Step s = {corner, t->y + k * t->y_pitch, corner + t->pitch - 1, min(t->rows - 1 - k, t->below), min(t->cols - 1 - k, t->reach), ZERO};
    int chosen = 0;
    _Pragma("unroll 4") for (int i = 0; i <= s.height; i++) {
        scalar entry = corner[i * t->pitch];
        if (key_of(entry) > key_of(s.pivot)) s.pivot = entry, chosen = i;
    }
    if (last_of_tiny && t->rows) s.pivot = last_pivot_of(s.pivot, corner[-2], corner[-t->pitch]);
    Divisor divisor = divisor_of(s.pivot);
    for (int i = t->lane; i < s.height; i += t->lanes)
        s.multipliers[i * t->pitch] = divide(corner[i + 1 == chosen ? 0 : (i + 1) * t->pitch], divisor);
    swap_rows(t, corner + 1, corner + 1 + chosen * t->pitch, chosen ? s.width : 0);
    swap_rows(t, s.y, s.y + chosen * t->y_pitch, chosen ? t->columns : 0);
    barrier(CLK_GLOBAL_MEM_FENCE);  // the multipliers and the swapped rows, to the update
    return s;
}

INLINE void end_step(const Team *t, Step s) {
    if (t->lane == 0 && t->rows) *s.corner = s.pivot;
    barrier(CLK_GLOBAL_MEM_FENCE);  // the updated rows, to the next step
}

// Solves row k of U, stores that in row `place` of x unless it is negative, and takes it out of the rows above.
INLINE void substitute_row(const Team *t, int k, global scalar *x, View view, long place) {
    global const scalar *corner = t->a + k * (t->pitch + 1);
    global scalar *y = t->y + k * t->y_pitch;
    FOR_COLUMNS(c, t->columns, t, t->y_across) {
        scalar unknown = divide(y[c], divisor_of(*corner));
        if (t->lane < t->y_across && place >= 0) x[at(view, t->member, place, t->first_column + c)] = unknown;
        FOR_ROWS(i, min(k, t->reach), t, t->y_across) {
            global scalar *above = y + c - (i + 1) * t->y_pitch;
            *above = minus_product(*above, corner[-(i + 1) * t->pitch], unknown);
        }
    }
    barrier(CLK_GLOBAL_MEM_FENCE);  // the rows above, to the next step
}
