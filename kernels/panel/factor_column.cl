// The relaunch strategy: the loop of factor_in_memory, cut where the team waits. Launch j finishes
// column j - 1 and posts for column j; the end of the launch makes the posts visible to the next.
#include "panel/in_memory.h"

typedef struct {
    long first_group;
    PanelJob panel;
    long column;
} Job;

KERNEL factor_column(global scalar *a, global int *piv, global int *info, global const real *tolerance,
                     global uint *scratch, global uint *status, Job job) {
    SHARED PanelStorage storage;
    Team team = launched_team(job.panel.team, GROUP(job), scratch, status);
    Panel p = panel_of(job.panel, GROUP(job) / team.size, a, piv, info, tolerance);
    Share own = share_of(p, team.rank, team.size, 0);
    int j = job.column;
    Candidate mine;
    if (j == 0) {
        record_team(job.panel.team, &team);
        mine = first_candidate(p, own);
    } else {
        mine = eliminate(p, own, &team, &storage, j - 1, collect(p, own, &team, &storage, j - 1));
    }
    if (j < p.width) post(p, own, &team, &storage, j, propose(p, own, &storage, j, mine));
}
