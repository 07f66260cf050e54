// Choosing the pivot of a panel on chip. A pivot row carries everything needed to eliminate with it, so
// one barrier in a group, and one exchange in a small team, do for the search and the swap together.
#include "panel/panel.h"

typedef struct ALIGNED {
    Candidate candidate;
    Divisor divisor;
    int origin;  // the row's number before any swap
    uint lead;   // with PTX, lead_of the candidate
    scalar row[WIDTH] ALIGNED;
} PivotRow;

#define PROPOSERS (PTX ? THREADS / 32 : 1)
#define PROPOSER (PTX ? ITEM / 32 : 0)
#define INBOX 16  // a larger team first compares headers, and then fetches only the winner
#define PIVOT_ROW_WORDS(span) ((int)sizeof(PivotRow) / 4 - (WIDTH - (span)) * SCALAR_WORDS)

typedef struct {
    PivotRow ours[2][PROPOSERS];  // for even and odd columns: a fast warp may be a column ahead
    PivotRow inbox[SYNC == ALONE ? 1 : SYNC == CLUSTER ? 2 * INBOX : INBOX];  // others fill a cluster's, so it has two too
#if SYNC == CLUSTER
    Receipt receipts[2];
#endif
} PivotExchange;

#if SYNC == CLUSTER
INLINE void open_exchange(local PivotExchange *exchange) {
    if (ITEM < 2) open_receipt(exchange->receipts + ITEM);
    cluster_barrier();  // the receipts, to the senders
}
#endif

// Includes a barrier().
INLINE void close_exchange(void) {
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#if SYNC == CLUSTER
    cluster_meet();
#endif
}

// True for one work-item of each proposer.
INLINE bool is_proposed(Candidate mine, local Candidate *space) {
#if PTX
    int lane = lanes_leader(lead_of(mine));
    if (RARELY(lane < 0)) lane = lanes_winner(mine);
    return lane == ITEM % 32;
#else
    Candidate best = group_best(mine, space);
    return best.row == NO_ROW ? ITEM == 0 : best.row == mine.row;
#endif
}

INLINE local const PivotRow *best_of(local const PivotRow *proposals, int count) {
#if PTX
    local const PivotRow *one = proposals + min(ITEM % 32, count - 1);
    int lane = lanes_leader(ITEM % 32 < count ? one->lead : 0);
    if (RARELY(lane < 0)) lane = min(lanes_winner(ITEM % 32 < count ? one->candidate : NO_CANDIDATE), count - 1);
    return proposals + lane;
#else
    Candidate best = proposals->candidate;
    int winner = 0;
    _Pragma("unroll 4") for (int i = 1; i < count; i++) {
        Candidate other = proposals[i].candidate;
        winner = beats(other, best) ? i : winner;
        best = better(other, best);
    }
    return proposals + winner;
#endif
}

// Fills the inbox from `count` slots, starting at `slot`. A warp takes two at a time, with all its reads in flight.
INLINE void collect_pivot_rows(Team *team, Mailbox box, local PivotRow *inbox, int slot, int count, const int span) {
#define FOR_MAIL(m, turn)                                                                       \
    UNROLL for (int m = 0; m < 2; m++) UNROLL for (int turn = 0; turn * 32 < PIVOT_ROW_WORDS(WIDTH); turn++) \
        if (turn * 32 < PIVOT_ROW_WORDS(span) && turn * 32 + ITEM % 32 < PIVOT_ROW_WORDS(span) && first + m * THREADS / 32 < count)
    ROLLED for (int first = ITEM / 32; first < count; first += THREADS / 16) {
        global MailWord *from = box.rows + (slot + first) * ROW_WORDS + ITEM % 32;
        MailWord words[2][(PIVOT_ROW_WORDS(WIDTH) + 31) / 32];
        bool stale;
        do {
            stale = false;
            UNROLL for (int m = 0; m < 2; m++) UNROLL for (int turn = 0; turn * 32 < PIVOT_ROW_WORDS(WIDTH); turn++)
                words[m][turn] = (MailWord)upsample(box.tag, 0u);
            FOR_MAIL(m, turn) words[m][turn] = get(from + m * THREADS / 32 * ROW_WORDS + turn * 32);
            UNROLL for (int m = 0; m < 2; m++) UNROLL for (int turn = 0; turn * 32 < PIVOT_ROW_WORDS(WIDTH); turn++)
                stale |= is_stale(box, words[m][turn]);
        } while (stale && keep_waiting(team));
        FOR_MAIL(m, turn) ((local uint *)(inbox + first + m * THREADS / 32))[turn * 32 + ITEM % 32] = words[m][turn];
    }
}

#if SYNC == CLUSTER
// Sends our row into every group's inbox, and waits for theirs. No group can be two columns ahead: it needs our
// row for the next, which we send after the barrier() that follows our last read of this inbox.
INLINE local const PivotRow *exchange_in_cluster(Team *team, local PivotExchange *exchange, local const PivotRow *ours, int j, const int span) {
    local PivotRow *inbox = exchange->inbox + j % 2 * INBOX;
    local Receipt *receipt = exchange->receipts + j % 2;
    const int vectors = (PIVOT_ROW_WORDS(span) + 3) / 4;
    int receivers = team->size;
#if defined(FAULT_DESERTER) && defined(ROWS)  // for tests: a panel's second group sends nothing
    if (team->rank == 1) receivers = 0;
#endif
    UNROLL for (int v = ITEM % 32, turn = 0; turn * 32 < vectors; turn++, v += 32) if (v < vectors) {
        uint4 words = ((local const uint4 *)ours)[v];
        ROLLED for (int rank = ITEM / 32; rank < receivers; rank += PROPOSERS)
            send_vector(rank, (local uint4 *)(inbox + team->rank) + v, words, receipt);
    }
    if (ITEM == 0 && team->spin_limit) expect_bytes(receipt, 16 * vectors * team->size);
    while (RARELY(!has_received(receipt, j / 2)) && keep_waiting(team)) {}
    return inbox;
}
#endif

// The pivot for column j, of which the first `span` entries are sent.
INLINE local const PivotRow *reduce_pivot(Team *team, local PanelStorage *storage, local PivotExchange *exchange, int first, int j, const int span) {
    barrier(CLK_LOCAL_MEM_FENCE);  // each pivot row, to the whole group
    local const PivotRow *ours = best_of(exchange->ours[j % 2], PROPOSERS);
#if SYNC == ALONE
    return ours;
#elif SYNC == CLUSTER
    return best_of(exchange_in_cluster(team, exchange, ours, j, span), team->size);
#else
    Mailbox box = mailbox_of(team, first + j);
    bool crowded = team->size > INBOX;
    post_words(box, team->rank, (local const uint *)ours, PIVOT_ROW_WORDS(span));
    if (crowded) post_candidate(team, box, ours->candidate);
    if (!PTX) barrier(CLK_GLOBAL_MEM_FENCE);  // all our posts are out before any of us waits
    await_posts(team);
    int slot = 0, count = crowded ? 1 : team->size;
    if (crowded) collect_winner(team, box, storage->search, &slot);
    collect_pivot_rows(team, box, exchange->inbox, slot, count, span);
    barrier(CLK_LOCAL_MEM_FENCE);  // the inbox, to the whole group
    return best_of(exchange->inbox, count);
#endif
}
