// The column step on rows that stay in global memory: any number of rows, any number of groups.
// Each group owns a run of rows and touches no others; the two rows of a swap travel by mail.
#include "panel/panel.h"

// Work-items that share a row while eliminating, so that their accesses coalesce.
#define ROW_LANES MIN(THREADS, 8)

typedef struct {
    int from, to;
} Share;

// `each` rows to a group; 0 shares them out evenly.
INLINE Share share_of(Panel p, int rank, int size, int each) {
    if (!each) each = (p.rows + size - 1) / size;
    Share own;
    own.from = min(rank * each, p.rows);
    own.to = min(own.from + each, p.rows);
    return own;
}

INLINE bool owns(Share own, int row) { return own.from <= row && row < own.to; }

// This work-item's candidate for column 0. Later columns' come out of `eliminate`.
INLINE Candidate first_candidate(Panel p, Share own) {
    Candidate mine = NO_CANDIDATE;
    for (int i = own.from + ITEM; i < own.to; i += THREADS) mine = better(mine, candidate(key_of(p.a[i * p.pitch]), i));
    return mine;
}

// Finds the group's best candidate for column j, and lays that row and row j in the storage.
INLINE Candidate propose(Panel p, Share own, local PanelStorage *storage, int j, Candidate mine) {
    barrier(CLK_GLOBAL_MEM_FENCE);  // the rows as eliminated, to the work-items that copy them
    Candidate best = group_best(mine, storage->search);
    ROLLED for (int c = ITEM; c < p.width; c += THREADS) {
        storage->pivot_row[c] = best.row == NO_ROW ? ZERO : p.a[best.row * p.pitch + c];
        if (owns(own, j)) storage->top_row[c] = p.a[j * p.pitch + c];
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // the storage, to those that post it or eliminate with it
    return best;
}

INLINE void post(Panel p, Share own, const Team *team, local PanelStorage *storage, int j, Candidate best) {
    Mailbox box = mailbox_of(team, p.first + j);
    post_candidate(team, box, best);
    post_row(box, team->rank, storage->pivot_row, p.width);
    if (owns(own, j)) post_row(box, team->size, storage->top_row, p.width);
    barrier(CLK_GLOBAL_MEM_FENCE);  // all our posts are out before any of us waits
}

// Replaces the group's pivot row in the storage by the team's winner.
INLINE Candidate collect(Panel p, Share own, Team *team, local PanelStorage *storage, int j) {
    Mailbox box = mailbox_of(team, p.first + j);
    int slot;
    Candidate best = pivot_of(p, j, collect_winner(team, box, storage->search, &slot));
    collect_row(team, box, slot, storage->pivot_row, p.width);
    if (owns(own, best.row)) collect_row(team, box, team->size, storage->top_row, p.width);
    barrier(CLK_LOCAL_MEM_FENCE);  // the storage, to those that eliminate with it
    return best;
}

// Swaps, scales column j and updates the columns after it. Returns a candidate for column j + 1.
INLINE Candidate eliminate(Panel p, Share own, const Team *team, local PanelStorage *storage, int j, Candidate best) {
    if (team->rank == 0 && ITEM == 0) {
        p.piv[j] = p.first + best.row;
        record_info(p, team, j, best.key ? WIDTH : j);
    }
    ROLLED for (int c = ITEM; c < p.width; c += THREADS) {
        if (owns(own, best.row)) p.a[best.row * p.pitch + c] = storage->top_row[c];
        if (owns(own, j)) p.a[j * p.pitch + c] = storage->pivot_row[c];
    }
    barrier(CLK_GLOBAL_MEM_FENCE);  // the displaced row, to the work-item that scales it

    int below = max(own.from, j + 1);
    Divisor pivot = divisor_of(storage->pivot_row[j]);
    for (int i = below + ITEM; i < own.to; i += THREADS) p.a[i * p.pitch + j] = multiplier(p, best, p.a[i * p.pitch + j], pivot);
    barrier(CLK_GLOBAL_MEM_FENCE);  // each multiplier, to the work-items that share its row

    Candidate mine = NO_CANDIDATE;
    int start = j + 1 + ITEM % ROW_LANES;
    for (int i = below + ITEM / ROW_LANES; i < own.to && start < p.width; i += THREADS / ROW_LANES) {
        global scalar *row = p.a + i * p.pitch;
        scalar l = row[j];
        for (int c = start; c < p.width; c += ROW_LANES) row[c] = minus_product(row[c], l, storage->pivot_row[c]);
        if (start == j + 1) mine = better(mine, candidate(key_of(row[start]), i));
    }
    return mine;
}

INLINE void factor_in_memory(Panel p, Team *team, local PanelStorage *storage) {
    Share own = share_of(p, team->rank, team->size, 0);
    Candidate mine = first_candidate(p, own);
    for (int j = 0; j < p.width; j++) {
        Candidate best = propose(p, own, storage, j, mine);
        if (SYNC != ALONE) {
            post(p, own, team, storage, j, best);
            await_posts(team);
        }
        best = SYNC == ALONE ? pivot_of(p, j, best) : collect(p, own, team, storage, j);
        mine = eliminate(p, own, team, storage, j, best);
    }
}
