// A batch of band matrices. Their View counts rows and columns as a dense matrix's does, and only the entries inside
// the band are ever read. So it describes SciPy's band storage, a band of a dense matrix, and their transposes.
#include "common/launch.h"

#define DIVIDED(x, power_of_two) ((x) >> popcount((power_of_two) - 1))

typedef struct {
    View view;
    long n, below, above;  // the order, and the diagonals under and over the main one
    long conjugate;
} Band;

// Zero outside the band, and outside the matrix.
INLINE scalar entry_of(global const scalar *a, Band band, long member, long i, long j) {
    bool inside = (i >= 0) & (j >= 0) & (i < band.n) & (j < band.n) & (i - j <= band.below) & (j - i <= band.above);
    return inside ? conjugate_if(band.conjugate, a[at(band.view, member, i, j)]) : ZERO;
}

// What an elimination finds among its pivots.
typedef struct {
    int info;  // 0, or the column of the first zero, counted from 1
    real largest;
} Pivots;

INLINE void note_pivot(Pivots *found, scalar pivot, int column) {
    if (!key_of(pivot) && !found->info) found->info = column + 1;
    found->largest = larger(found->largest, as_real(key_of(pivot)));
}

typedef struct {
    View info, largest;
} PivotViews;

// Either array may be null.
INLINE void record_pivots(Pivots found, global int *info, global real *largest, PivotViews views, long member,
                          long part, global uint *status) {
    if (largest) largest[at(views.largest, member, 0, part)] = found.largest;
    if (info) info[at(views.info, member, 0, part)] = found.info;
    if (info && found.info) report(status, SINGULAR);
}
