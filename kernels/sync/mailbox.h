// How a team agrees on a column's pivot: every group posts its best candidate and that row's
// entries, waits, and collects the winner's. Nothing else ever passes between groups.
//
//   WIDTH    columns in a panel
//   TAGGED   1: a word is 32 bits of data beside the column's 32-bit tag, written and read as one
//            64-bit atomic. A reader waits for the tag, so there is no separate barrier and no fence.
//
//   even columns: | header 0 .. header size-1 | row 0 .. row size-1 | top row |    odd: the same again
//
// Two sets are enough: a group posts column j + 2 only after everyone has posted j + 1, which each
// did after its last read of column j.
#include "common/pivot.h"
#include "sync/team.h"

#define SCALAR_WORDS (SCALAR_BYTES / 4)
#define ROW_WORDS (WIDTH * SCALAR_WORDS + 20)  // with room for what a PivotRow adds
#define HEADER_WORDS 4

#if TAGGED
typedef ulong MailWord;
#if FENCE != FENCE_PTX
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#if FENCE != FENCE_PTX && SCOPED_ATOMICS && defined(cl_khr_int64_extended_atomics)  // atomic_ulong needs both
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#define ATOMIC_WORD(word) ((volatile global atomic_ulong *)(word))
#endif
#else
typedef uint MailWord;
#endif

typedef struct {
    global MailWord *headers, *rows;
    uint tag;
} Mailbox;

INLINE Mailbox mailbox_of(const Team *team, int column) {
    Mailbox box;
    int set_words = team->size * (HEADER_WORDS + ROW_WORDS) + ROW_WORDS;
    box.headers = (global MailWord *)team->mail + column % 2 * set_words;
    box.rows = box.headers + team->size * HEADER_WORDS;
    box.tag = team->epoch + 1 + column;
    return box;
}

INLINE void put(Mailbox box, global MailWord *word, uint data) {
#if !TAGGED
    device_store(word, data);
#elif FENCE == FENCE_PTX
    *(volatile global MailWord *)word = upsample(box.tag, data);
#elif defined(ATOMIC_WORD)
    atomic_store_explicit(ATOMIC_WORD(word), upsample(box.tag, data), RELAXED);
#else
    atom_xchg(word, upsample(box.tag, data));
#endif
}

INLINE MailWord get(global MailWord *word) {
#if !TAGGED
    return device_load(word);
#elif FENCE == FENCE_PTX
    return *(volatile global MailWord *)word;
#elif defined(ATOMIC_WORD)
    return atomic_load_explicit(ATOMIC_WORD(word), RELAXED);
#else
    return atom_add(word, 0);
#endif
}

INLINE bool is_stale(Mailbox box, MailWord word) {
    return TAGGED && FENCE != FENCE_WEAK && (uint)((ulong)word >> 32) != box.tag;
}

// A header's row carries the sender's rank in its low bits, where it cannot affect the order.
INLINE int rank_bits(const Team *team) { return 32 - clz(team->size - 1); }

// A barrier() must follow before the group collects: its work-items may not wait for each other.
INLINE void post_candidate(const Team *team, Mailbox box, Candidate best) {
    if (ITEM != 0) return;
    global MailWord *header = box.headers + team->rank * HEADER_WORDS;
    put(box, header, best.row == NO_ROW ? NO_ROW : best.row << rank_bits(team) | team->rank);
    put(box, header + 1, best.key);
    if (DOUBLE) put(box, header + 2, (ulong)best.key >> 32);
}

// `slot` is the group's rank, or the team's size for the top row.
INLINE void post_words(Mailbox box, int slot, local const uint *words, int count) {
    ROLLED for (int w = ITEM; w < count; w += THREADS) put(box, box.rows + slot * ROW_WORDS + w, words[w]);
}

INLINE void post_row(Mailbox box, int slot, local const scalar *row, int entries) {
    post_words(box, slot, (local const uint *)row, entries * SCALAR_WORDS);
}

// Stands between posting and collecting.
INLINE void await_posts(Team *team) {
    if (!TAGGED) grid_barrier(team);
}

// The team's best candidate, and in `slot` who posted it.
INLINE Candidate collect_winner(Team *team, Mailbox box, local Candidate *space, int *slot) {
    Candidate best = NO_CANDIDATE;
    ROLLED for (int other = ITEM; other < team->size; other += THREADS) {
        global MailWord *header = box.headers + other * HEADER_WORDS;
        MailWord row, low, high;
        do {
            row = get(header);
            low = get(header + 1);
            high = DOUBLE ? get(header + 2) : low;
        } while ((is_stale(box, row) | is_stale(box, low) | is_stale(box, high)) && keep_waiting(team));
        best = better(best, candidate((Key)upsample((uint)high, (uint)low), row));
    }
    best = group_best(best, space);
    int bits = rank_bits(team);
    *slot = min(best.row & ((1u << bits) - 1), team->size - 1u);  // in range even after a time-out
    return candidate(best.key, best.row >> bits);
}

// The caller's next barrier() makes `row` visible to the group.
INLINE void collect_row(Team *team, Mailbox box, int slot, local scalar *row, int entries) {
    ROLLED for (int w = ITEM; w < entries * SCALAR_WORDS; w += THREADS) {
        MailWord word;
        do word = get(box.rows + slot * ROW_WORDS + w);
        while (is_stale(box, word) && keep_waiting(team));
        ((local uint *)row)[w] = word;
    }
}
