// Row swaps spoil a lower triangle: its solutions lose digits that plain substitution keeps, and its inverse is not
// triangular. No backward error shows that, so a matrix that may be one is reported as inaccurate, and
// pivotsolve/drivers/repair.py takes a closer look.
#include "common/launch.h"

enum { UNSWAPPED, SWAPPED, NOT_LOWER };

// What row i tells. A matrix is suspect if the largest of its rows' hints is SWAPPED. Only the rim of the upper
// triangle is read: the first row, the last column, and the entries next to the diagonal.
INLINE int triangle_hint(global const scalar *a, View v, int n, int i, bool swapped) {
    if (i == 0) return swapped;
    global const scalar *above = a + (i - 1) * v.row_stride;
    return key_of(a[i * v.col_stride]) | key_of(above[i * v.col_stride]) | key_of(above[(n - 1) * v.col_stride]) ? NOT_LOWER : swapped;
}
