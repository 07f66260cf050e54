// Passes messages as a persistent panel does, and checks every word that arrives. It is the
// self-test that admits a device to the persistent strategy, the stress test and the barrier benchmark.
#include "sync/mailbox.h"
#if SYNC == CLUSTER
#define SKIPPING 0
#include "panel/pivot_row.h"
#endif

typedef struct {
    long first_group;
    TeamJob team;
    View result;
    long phases;
    long entries;  // of a row, sent and checked at each phase
} Job;

enum { TEAM_SIZE, STALE_READS };

// What group `rank` sends at a phase. Consecutive uses of a mailbox always differ.
INLINE uint message(int phase, int rank, int entry) {
    return ((uint)phase * 7919u + (uint)rank * 104729u + (uint)entry * 31u) % 65521u;
}

#if SYNC == CLUSTER
INLINE uint count_stale(Job job, Team *team, local PivotExchange *exchange) {
    uint stale = 0;
    open_exchange(exchange);
    for (int phase = 0; phase < job.phases; phase++) {
        int winner = phase % team->size;
        local PivotRow *ours = exchange->ours[phase % 2];
        Candidate mine = candidate(2 * (Key)phase + (team->rank == winner), team->rank);
        if (ITEM == 0) ours->candidate = mine, ours->lead = lead_of(mine);
        for (int c = ITEM; c < job.entries; c += THREADS) ours->row[c] = from_real(message(phase, team->rank, c));
        barrier(CLK_LOCAL_MEM_FENCE);  // the row, to those that send it
        local const PivotRow *best = best_of(exchange_in_cluster(team, exchange, ours, phase, WIDTH), team->size);
        stale += ITEM == 0 && (best->candidate.key != 2 * (Key)phase + 1 || best->candidate.row != winner);
        for (int c = ITEM; c < job.entries; c += THREADS) stale += modulus(best->row[c]) != message(phase, winner, c);
    }
    close_exchange();
    return stale;
}
#else
INLINE uint count_stale(Job job, Team *team, local Candidate *search, local scalar *row) {
    uint stale = 0;
    for (int phase = 0; phase < job.phases; phase++) {
        Mailbox box = mailbox_of(team, phase);
        int winner = phase % team->size, slot;
        post_candidate(team, box, candidate(2 * (Key)phase + (team->rank == winner), team->rank));
        for (int c = ITEM; c < job.entries; c += THREADS) row[c] = from_real(message(phase, team->rank, c));
        barrier(CLK_LOCAL_MEM_FENCE);  // the row, to those that post it
        post_row(box, team->rank, row, job.entries);
        await_posts(team);
        Candidate best = collect_winner(team, box, search, &slot);
        collect_row(team, box, slot, row, job.entries);
        barrier(CLK_LOCAL_MEM_FENCE);  // the winner's row, to those that check it
        stale += ITEM == 0 && (best.key != 2 * (Key)phase + 1 || best.row != winner);
        for (int c = ITEM; c < job.entries; c += THREADS) stale += modulus(row[c]) != message(phase, winner, c);
    }
    return stale;
}
#endif

KERNEL selftest(global uint *scratch, global uint *status, global uint *result, Job job) {
#if SYNC == CLUSTER
    SHARED PivotExchange exchange;
    Team team = launched_team(job.team, GROUP(job), scratch, status);
    uint stale = count_stale(job, &team, &exchange);
#else
    SHARED Candidate search[SEARCH_SPACE];
    SHARED scalar row[WIDTH];
    SHARED int rank_and_size[2];
    Team team = resident_team(job.team, GROUP(job), scratch, status, rank_and_size);
    if (team.size == 0) return;
    uint stale = count_stale(job, &team, search, row);
#endif
    result += job.result.offset;
    if (stale) device_add(result + STALE_READS, min(stale, 4096u));  // capped, so that the sum cannot wrap to 0
    if (ITEM == 0) device_max(result + TEAM_SIZE, (uint)team.size);
}
