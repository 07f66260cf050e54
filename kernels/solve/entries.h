// For kernels that give a work-item to each entry of a batch of matrices. Their Job ends in an `Extent`.
#include "checks/powers.h"

typedef struct {
    long batch_count, height, width;
} Extent;

// Declares this work-item's `member`, `i` and `j`, and returns if it has none.
#define ENTRY(job)                                                                                              \
    long index = (long)GROUP(job) * THREADS + ITEM, line = index / job.extent.width;                            \
    long member = line / job.extent.height, i = line - member * job.extent.height, j = index - line * job.extent.width; \
    if (member >= job.extent.batch_count) return
