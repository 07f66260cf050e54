// Finding the members of a batch that need the host's attention, and moving them to a small batch and back.
#include "checks/magnitude.h"

typedef struct {
    long first_group, count;
    View flags, info, high, low;
    long ceiling, floor;  // the bits of two real numbers
} FlagJob;

// Flags a member that has a zero pivot, a `high` of at least the ceiling or NaN, or a `low` under the floor.
// Those two may be null. A work-item takes a member.
KERNEL flag_members(global uchar *flags, global const int *info, global const real *high, global const real *low,
                    FlagJob job) {
    long member = (long)GROUP(job) * THREADS + ITEM;
    if (member >= job.count) return;
    bool flagged = info[at(job.info, member, 0, 0)];
    if (high) flagged |= bits_of(high[at(job.high, member, 0, 0)]) >= (Key)job.ceiling;
    if (low) flagged |= bits_of(low[at(job.low, member, 0, 0)]) < (Key)job.floor;
    flags[at(job.flags, member, 0, 0)] = flagged;
}

typedef struct {
    long first_group;
    View out, in, out_numbers, in_numbers;
    long count, rows, cols;
    long width, below;  // of a row of the band. If `below` is negative, rows are whole
} MoveJob;

// out[out_numbers[k]] = in[in_numbers[k]], where null numbers stand for k itself. A work-item takes an entry.
KERNEL move_members(global scalar *out, global const scalar *in, global const int *out_numbers,
                    global const int *in_numbers, MoveJob job) {
    long index = (long)GROUP(job) * THREADS + ITEM, row = index / job.width, k = row / job.rows, i = row - k * job.rows;
    long j = index - row * job.width + (job.below < 0 ? 0 : i - job.below);
    if (k >= job.count || j < 0 || j >= job.cols) return;
    long to = out_numbers ? out_numbers[at(job.out_numbers, k, 0, 0)] : k;
    long from = in_numbers ? in_numbers[at(job.in_numbers, k, 0, 0)] : k;
    out[at(job.out, to, i, j)] = in[at(job.in, from, i, j)];
}
