// The steps between the solves of a condition estimate.
#include "checks/accuracy.h"
#include "common/pivot.h"

enum { START, FIRST_SIGNS, SIGNS, UNIT_VECTOR, MIDDLE, FINISH, EXACT };

typedef struct {
    long first_group;
    View probes, stats, info, lu;
    long n, stage;
} Job;

// The 1-norm of a column of `probes`, known to work-item 0.
INLINE real group_norm(global const scalar *x, long step, int n, local real *partial) {
    real sum = 0;
    _Pragma("unroll 8") for (int i = ITEM; i < n; i += THREADS) sum += modulus(x[i * step]);
    barrier(CLK_LOCAL_MEM_FENCE);  // the last norm has been added up
    partial[ITEM] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial sums, to work-item 0
    if (ITEM == 0) for (int i = 1; i < THREADS; i++) sum += partial[i];
    return sum;
}

// A group to a matrix. Reads the last solutions in `probes` and leaves the next probe there.
// Until FINISH, stats[RCOND] holds the estimate so far. EXACT finishes from the inverse's own norm there.
// MIDDLE leaves the unit vector at n / 2, on which every row of the identity is a window.
// Only START reads `lu`, which may be null.
KERNEL gecon(global scalar *probes, global real *stats, global const int *info, global const scalar *lu,
             global uint *status, Job job) {
    SHARED real partial[THREADS];
    SHARED Candidate search[SEARCH_SPACE];
    uint member = GROUP(job);
    int n = job.n, stage = job.stage;
    long step = job.probes.row_stride;
    global scalar *x = probes + at(job.probes, member, 0, 0), *extra = x + job.probes.col_stride;
    stats += at(job.stats, member, 0, 0);
    real size = probe_size(stats[NORM]);

    bool measuring = stage == FIRST_SIGNS || stage == SIGNS || stage == FINISH;
    real found = group_norm(x, step, measuring ? n : 0, partial);
    found = larger(found, group_norm(extra, step, stage == FIRST_SIGNS ? n : 0, partial));
    if (ITEM == 0) {
        found = stage == START || stage == MIDDLE ? 0 : larger(found, stats[RCOND]);
        if (stage == EXACT) found *= size;
        if (stage >= FINISH) {
            found = rcond_of(stats[NORM], found, info[at(job.info, member, 0, 0)]);
            judge_rcond(status, found, member);
        }
        stats[RCOND] = found;
    }

    Candidate mine = NO_CANDIDATE;
    if (stage == UNIT_VECTOR) _Pragma("unroll 8") for (int i = ITEM; i < n; i += THREADS)
        mine = better(mine, candidate(as_key(modulus(x[i * step])), i));
    if (stage == START && lu) _Pragma("unroll 8") for (int i = ITEM; i < n; i += THREADS)
        mine = better(mine, candidate(~key_of(lu[at(job.lu, member, i, i)]), i));
    uint peak = group_best(mine, search).row;
    if (stage == MIDDLE) peak = n / 2;

    for (int i = ITEM; i < (stage < FINISH ? n : 0); i += THREADS) {
        if (stage == START) extra[i * step] = from_real(size * alternating_probe(i, n));
        x[i * step] = size * (stage == START         ? from_real(first_probe(i, n, peak))
                              : stage >= UNIT_VECTOR ? from_real(i == peak)
                                                     : sign_of(x[i * step]));
    }
}
