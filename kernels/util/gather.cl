// Makes a contiguous array of type TARGET from one with any shape, byte strides and number type.
//
//   SOURCE, TARGET                 the types of one component
//   SOURCE_PARTS, TARGET_PARTS     1, or 2 for complex
//   MAX_AXES                       the most axes
#include "common/launch.h"

typedef struct {
    long first_group;
    View out, in;
    long size, axes;
    long extent[MAX_AXES], stride[MAX_AXES];  // fastest axis first
} Job;

KERNEL gather(global TARGET *out, global const uchar *in, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, rest = index, place = job.in.offset;
    if (index >= job.size) return;
    UNROLL for (int axis = 0; axis < MAX_AXES; axis++) if (axis < job.axes) {
        place += rest % job.extent[axis] * job.stride[axis];
        rest /= job.extent[axis];
    }
    union {  // read by bytes: a field of a record need not be aligned
        uchar bytes[SOURCE_PARTS * sizeof(SOURCE)];
        SOURCE parts[SOURCE_PARTS];
    } entry;
    UNROLL for (int k = 0; k < sizeof(entry); k++) entry.bytes[k] = in[place + k];
    UNROLL for (int p = 0; p < TARGET_PARTS; p++) {
        SOURCE part = p < SOURCE_PARTS ? entry.parts[p % SOURCE_PARTS] : 0;
        bool wraps = (TARGET)0.5f == 0 && (TARGET)part != part;  // a pivot too large for an int must stay out of range
        out[(job.out.offset + index) * TARGET_PARTS + p] = wraps ? -1 : (TARGET)part;
    }
}
