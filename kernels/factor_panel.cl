// Factors a panel in one launch: the workgroup strategy (SYNC is ALONE) and the persistent one.
//
//   ROWS        rows that a work-item can hold on chip; 0 keeps the panel in global memory
//   LOOKAHEAD   1: the groups after the panel's apply an update to other columns meanwhile
#include "panel_in_memory.cl"
#if ROWS
#include "panel_on_chip.cl"
#else
#define STAGING_SPACE 1
#endif
#if LOOKAHEAD
#include "update_tile.cl"
#else
#define TILE_SPACE 1
#endif

typedef struct {
    long first_group;
    PanelJob panel;
#if LOOKAHEAD
    long panel_groups;
    UpdateJob update;
#endif
} Job;

KERNEL factor_panel(global scalar *a, global int *piv, global int *info, global uint *scratch,
                    global uint *status, Job job) {
    local Desk desk;
    local scalar space[MAX(STAGING_SPACE, TILE_SPACE)] ALIGNED;
    local int positions[THREADS];
    uint group = GROUP(job);
#if LOOKAHEAD
    if (group >= job.panel_groups) {
        update_tile(job.update, group - job.panel_groups, a, a, a, space);
        return;
    }
#endif
    Panel p = panel_of(job.panel, group / (uint)job.panel.team.groups, a, piv, info);
#if SYNC == ALONE
    Team team = launched_team(job.panel.team, group, scratch, status);
#else
    Team team = resident_team(job.panel.team, group, scratch, status, desk.seat);
    if (team.size == 0) return;
    record_team(&team);
#endif
#if ROWS
    if (SYNC == ALONE || p.rows <= team.size * THREADS * ROWS) {
        factor_on_chip(p, &team, &desk, space, positions);
        return;
    }
#endif
    factor_in_memory(p, &team, &desk);
}
