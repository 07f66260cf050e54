// A panel: `width` columns of a row-major matrix, from the diagonal down.
//
//            first
//        . . . |<- width ->|
//              +-----------+  row 0 of the panel; rows are numbered from here
//              | \   U     |
//              |   \       |
//              |  L        |
//              +-----------+  rows - 1
//
// Factoring it leaves L and U in place, in pivoted order, and fills in `piv` and `info`.
//
//   SKIPPING   1, for an echelon form: a column with no candidate above the tolerance eliminates nothing. So that
//              the next still finds its row on the diagonal, a spare row of zeros is swapped in for this one.
//              Only its diagonal entry means anything afterwards: the candidate that was refused.
#include "sync/mailbox.h"

typedef struct {
    View a, piv, info, tolerance;
    long rows, width;
    long first;  // the panel's first column, and row, in the whole matrix
    long spare;  // the row of the panel that stands by for its column 0; the others' follow
    long aligned;  // see common/fetch.h
    TeamJob team;
} PanelJob;

typedef struct {
    global scalar *a;
    long pitch;
    int rows, width, first, spare;
    Key tolerance;
    bool aligned;
    global int *piv, *info;
} Panel;

// A group's local memory for the column step.
typedef struct ALIGNED {
    scalar pivot_row[WIDTH], top_row[WIDTH];
    Candidate search[SEARCH_SPACE];
} PanelStorage;

INLINE Panel panel_of(PanelJob job, uint member, global scalar *a, global int *piv, global int *info,
                      global const real *tolerance) {
    Panel p;
    p.a = a + at(job.a, member, 0, 0);
    p.pitch = job.a.row_stride;
    p.rows = job.rows;
    p.width = job.width;
    p.first = job.first;
    p.spare = job.spare;
    p.tolerance = SKIPPING ? as_key(tolerance[at(job.tolerance, member, 0, 0)]) : 0;
    p.aligned = job.aligned;
    p.piv = piv + at(job.piv, member, 0, 0);
    p.info = info + at(job.info, member, 0, 0);
    return p;
}

INLINE bool is_skipped(Panel p, Candidate best) { return SKIPPING && best.key <= p.tolerance; }

// The row to swap with row j. It stays inside the panel when a time-out has made the exchange meaningless.
INLINE Candidate pivot_of(Panel p, int j, Candidate best) {
    uint row = SYNC == ALONE ? best.row : clamp(best.row, (uint)j, p.rows - 1u);
    return candidate(best.key, is_skipped(p, best) ? p.spare + j : row);
}

INLINE scalar multiplier(Panel p, Candidate best, scalar entry, Divisor pivot) {
    return is_skipped(p, best) ? ZERO : divide(entry, pivot);
}

// By one work-item, for the columns from j on. `zero` is the first of them with a pivot of zero, or WIDTH.
INLINE void record_info(Panel p, const Team *team, int j, int zero) {
    if (p.first + j == 0) *p.info = 0;
    if (zero < WIDTH && *p.info == 0) {
        *p.info = p.first + zero + 1;
        report(team->status, SINGULAR);
    }
}

INLINE void record_team(TeamJob job, const Team *team) {
    if (job.reported && team->rank == 0 && ITEM == 0) device_max(team->status + LARGEST_TEAM, (uint)team->size);
}
