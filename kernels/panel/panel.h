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
#include "sync/mailbox.h"

typedef struct {
    View a, piv, info;
    long rows, width;
    long first;  // the panel's first column, and row, in the whole matrix
    long aligned;  // see common/fetch.h
    TeamJob team;
} PanelJob;

typedef struct {
    global scalar *a;
    long pitch;
    int rows, width, first;
    bool aligned;
    global int *piv, *info;
} Panel;

// A group's local memory for the column step.
typedef struct ALIGNED {
    scalar pivot_row[WIDTH], top_row[WIDTH];
    Candidate search[SEARCH_SPACE];
} PanelStorage;

INLINE Panel panel_of(PanelJob job, uint member, global scalar *a, global int *piv, global int *info) {
    Panel p;
    p.a = a + at(job.a, member, 0, 0);
    p.pitch = job.a.row_stride;
    p.rows = job.rows;
    p.width = job.width;
    p.first = job.first;
    p.aligned = job.aligned;
    p.piv = piv + at(job.piv, member, 0, 0);
    p.info = info + at(job.info, member, 0, 0);
    return p;
}

// Keeps the pivot inside the panel when a time-out has made the exchange meaningless.
INLINE Candidate within(Panel p, int j, Candidate best) {
    return candidate(best.key, clamp(best.row, (uint)j, p.rows - 1u));
}

INLINE void record_pivot(Panel p, const Team *team, int j, Candidate best) {
    if (team->rank != 0 || ITEM != 0) return;
    int column = p.first + j;
    p.piv[j] = p.first + best.row;
    if (column == 0) *p.info = 0;
    if (best.key == 0 && *p.info == 0) {
        *p.info = column + 1;
        report(team->status, SINGULAR);
    }
}

INLINE void record_team(TeamJob job, const Team *team) {
    if (job.reported && team->rank == 0 && ITEM == 0) device_max(team->status + LARGEST_TEAM, (uint)team->size);
}
