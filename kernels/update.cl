// The update C -= A * B on a GPU.
#include "update_tile.cl"

typedef struct {
    long first_group;
    UpdateJob update;
} Job;

KERNEL update(global scalar *c, global const scalar *a, global const scalar *b, Job job) {
    local scalar space[TILE_SPACE] ALIGNED;
    update_tile(job.update, GROUP(job), c, a, b, space);
}
