// Passes messages as a persistent panel does, and checks every word that arrives. It is the
// self-test that admits a device to the persistent strategy, the stress test and the barrier benchmark.
#include "sync/mailbox.h"

typedef struct {
    long first_group;
    TeamJob team;
    long crossings;
    long entries;  // of a row, sent and checked at each crossing
} Job;

enum { TEAM_SIZE, STALE_READS };

// What group `rank` sends at a crossing. Consecutive uses of a mailbox always differ.
INLINE uint message(int crossing, int rank, int entry) {
    return ((uint)crossing * 7919u + (uint)rank * 104729u + (uint)entry * 31u) % 65521u;
}

KERNEL selftest(global uint *scratch, global uint *status, global uint *result, Job job) {
    local Candidate search[SEARCH_SPACE];
    local scalar row[WIDTH];
    local int seat[2];
    Team team = resident_team(job.team, GROUP(job), scratch, status, seat);
    if (team.size == 0) return;
    uint stale = 0;
    for (int crossing = 0; crossing < job.crossings; crossing++) {
        Mailbox box = mailbox_of(&team, crossing);
        int winner = crossing % team.size, slot;
        post_candidate(&team, box, candidate(2 * (Key)crossing + (team.rank == winner), team.rank));
        for (int c = ITEM; c < job.entries; c += THREADS) row[c] = from_real(message(crossing, team.rank, c));
        barrier(CLK_LOCAL_MEM_FENCE);  // the row, to those that post it
        post_row(box, team.rank, row, job.entries);
        await_posts(&team);
        Candidate best = collect_winner(&team, box, search, &slot);
        collect_row(&team, box, slot, row, job.entries);
        barrier(CLK_LOCAL_MEM_FENCE);  // the winner's row, to those that check it
        stale += ITEM == 0 && (best.key != 2 * (Key)crossing + 1 || best.row != winner);
        for (int c = ITEM; c < job.entries; c += THREADS) stale += modulus(row[c]) != message(crossing, winner, c);
    }
    if (stale) device_add(result + STALE_READS, min(stale, 4096u));  // capped, so that the sum cannot wrap to 0
    if (ITEM == 0) device_max(result + TEAM_SIZE, (uint)team.size);
}
