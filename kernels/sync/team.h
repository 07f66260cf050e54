// A team: the work-groups that factor one panel together, and how they wait for each other.
//
//   SYNC   ALONE      one group; barrier() is enough
//          RELAUNCH   the end of the launch is the barrier
//          COUNTER    every group increments one counter
//          TREE       groups increment a leaf counter, and the last at each leaf increments the root
//          LOCKFREE   every group raises its own flag and watches the others' (after Xiao and Feng,
//                     IPDPS 2010); with TAGGED the flag travels inside the data, see sync/mailbox.h
//          CLUSTER    the groups are one thread-block cluster, and need none of what follows; see sync/cluster.h
//
// Each launch gives each team a fresh control block, every word of which holds `epoch`:
//
//   | poll | root counter | leaf or flag 0 | leaf or flag 1 | ...     SPACING words apart
//
// Counts are relative to `epoch` and compared by difference, so they may wrap around.
#include "sync/fence.h"

#define ALONE 0
#define RELAUNCH 1
#define COUNTER 2
#define TREE 3
#define LOCKFREE 4
#define CLUSTER 5
#define POLLS (SYNC > RELAUNCH && SYNC != CLUSTER)  // whether a team must find out who is running
#include "sync/cluster.h"

#define SPACING 8
#define TREE_FAN 8

typedef struct {
    View scratch;          // a row of 32-bit words for each member, its mailboxes first
    long groups;           // launched for each member
    long control;          // where in the row this launch's control block starts
    long epoch;
    long poll_window;      // reads of the poll before a team closes it with groups missing
    long spin_limit;       // fruitless reads that a work-item may spend in one launch
    long reported;         // whether to report the team's size, for tests
} TeamJob;

typedef struct {
    int rank, size;
    uint epoch, phases;
    int spin_limit;
    global uint *control, *mail, *status;
} Team;

// The team as launched: right when nobody waits inside the launch.
INLINE Team launched_team(TeamJob job, uint group, global uint *scratch, global uint *status) {
    Team team;
    team.size = SYNC == ALONE ? 1 : job.groups;
    team.rank = group % team.size;
    team.epoch = job.epoch;
    team.phases = 0;
    team.spin_limit = job.spin_limit;
    team.mail = scratch + at(job.scratch, group / team.size, 0, 0);
    team.control = team.mail + job.control;
    team.status = status;
    return team;
}

// Finds the groups that are really running (Sorensen et al., OOPSLA 2016). The poll word counts
// arrivals in its low half. It is final once all have come; otherwise the first group to tire of
// waiting closes it by copying the count into the high half. A latecomer gets size 0 and must leave,
// as must everyone once an earlier launch has timed out.
INLINE Team resident_team(TeamJob job, uint group, global uint *scratch, global uint *status, local int *rank_and_size) {
    Team team = launched_team(job, group, scratch, status);
    if (ITEM == 0) {
        uint gave_up = peek(status + TIMED_OUT);
        uint ticket = device_add(team.control, 1) - team.epoch, seen = ticket + 1;
        for (int reads = 0; seen < team.size; reads++) {
            if (reads < job.poll_window) {
                seen = peek(team.control) - team.epoch;
            } else {  // fails only when `seen` has grown, so at most `size` times
                uint closed = seen << 16 | seen;
                uint found = device_compare_exchange(team.control, team.epoch + seen, team.epoch + closed) - team.epoch;
                seen = found == seen ? closed : found;
            }
        }
        rank_and_size[0] = ticket;
        rank_and_size[1] = ticket >> 16 || gave_up ? 0 : seen >> 16 ? seen >> 16 : seen;
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // the rank and size, from work-item 0 to the others
    team.rank = rank_and_size[0];
    team.size = rank_and_size[1];
    return team;
}

// Called after each fruitless read. Once it has said no it always does, here and soon in every other
// group: the launch runs to its end on meaningless data, and the host starts again by relaunch.
INLINE bool keep_waiting(Team *team) {
    if (team->spin_limit == 0) return false;
    if (--team->spin_limit % 1024 == 0) {
        if (team->spin_limit == 0) report(team->status, TIMED_OUT);
        if (peek(team->status + TIMED_OUT)) team->spin_limit = 0;
    }
    return true;
}

INLINE void wait_for_count(Team *team, global uint *word, uint count) {
    while ((int)(peek(word) - team->epoch - count) < 0 && keep_waiting(team)) {}
}

// Everything a group wrote with device_store before this is visible to every device_load after it.
#if SYNC == CLUSTER
INLINE void grid_barrier(Team *team) { cluster_barrier(); }
#else
INLINE void grid_barrier(Team *team) {
    global uint *root = team->control + SPACING, *nodes = root + SPACING;
    uint phase = ++team->phases;
    barrier(CLK_GLOBAL_MEM_FENCE);  // the group's writes precede work-item 0's fence
    if (ITEM == 0) {
        device_fence();  // release: they precede the arrival
#if SYNC == TREE
        int leaf = team->rank / TREE_FAN, siblings = min(TREE_FAN, team->size - leaf * TREE_FAN);
        if (device_add(nodes + leaf * SPACING, 1) + 1 - team->epoch == phase * siblings) {
            device_fence();  // passes the siblings' writes on to whoever sees the root move
            device_add(root, 1);
        }
        wait_for_count(team, root, phase * ((team->size + TREE_FAN - 1) / TREE_FAN));
#elif SYNC == LOCKFREE
        device_exchange(nodes + team->rank * SPACING, team->epoch + phase);
#else
        device_add(root, 1);
        wait_for_count(team, root, phase * team->size);
#endif
    }
#if SYNC == LOCKFREE
    barrier(CLK_GLOBAL_MEM_FENCE);  // our flag is up before any of our work-items waits
    for (int other = ITEM; other < team->size; other += THREADS)
        wait_for_count(team, nodes + other * SPACING, phase);
    if (ITEM < team->size) device_fence();  // acquire: the other groups' writes precede our reads
#else
    if (ITEM == 0) device_fence();  // acquire: the other groups' writes precede our reads
#endif
    barrier(CLK_GLOBAL_MEM_FENCE);  // and those of the work-items that did not wait
}
#endif
