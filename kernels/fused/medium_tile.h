// A matrix that one group owns, but that stays in global memory, and the tile it passes through.
//
//   SIZE     a multiple of THREADS
//   WIDTH    columns in a panel: 16, or 8 in complex128
//   TENSOR   as in common/mma.h
//
// Rows never move. The row that stands at position i after the swaps so far is row `order[i]`, both in
// the input and in the workspace that receives the factors.
#define LANES THREADS
#define UNIT 1
#include "fused/tile_group.h"
#include "common/fetch.h"
#include "solve/triangle.h"

#define PITCH (WIDTH + 1)  // odd, so that both rows and columns spread over the banks
#define DOWN (THREADS / WIDTH)  // rows of a panel that the group moves at once
#define BEYOND MAX(32, 4 * DOWN)
#define FOR_WIDTH(k) UNROLL for (int k = 0; k < WIDTH; k++)
#if PTX  // for loops that otherwise have a barrier() inside
#define STEPS UNROLL
#else
#define STEPS ROLLED
#endif

typedef struct ALIGNED {
    Triangle triangle;          // the top of the latest panel
    scalar passed[WIDTH];       // from one work-item to the others
    scalar x[SIZE];             // the vector being solved for; while factoring, the sums of A's columns
    scalar line[SIZE * PITCH];  // each line is a row of a panel, or a column of WIDTH rows
    int order[SIZE + BEYOND];   // past n, it names a row that is safe to read
    int top[WIDTH];             // the lines of the panel's top rows
    real partial[THREADS];
} Tile;

// The workspace. Its rows are made of whole runs of WIDTH entries.
typedef struct {
    local Tile *tile;
    global scalar *entries;
    int n, columns;  // those in use
    int pitch;       // in bytes
} Factors;

// Where a row stores its column c, and the reverse. A lane feeds every fourth column to the tensor cores,
// and should find them in one vector.
#if TENSOR && !COMPLEX
#define PLACE(c) ((c) / (4 * VECTOR_LENGTH) * 4 * VECTOR_LENGTH + (c) % 4 * VECTOR_LENGTH + (c) / 4 % VECTOR_LENGTH)
#define COLUMN_AT(p) ((p) / (4 * VECTOR_LENGTH) * 4 * VECTOR_LENGTH + (p) % VECTOR_LENGTH * 4 + (p) / VECTOR_LENGTH % 4)
#else
#define PLACE(c) (c)
#endif

// Places at the start of each row that are written.
INLINE int used_columns(const Factors *f) { return f->columns + MAX(4 * VECTOR_LENGTH, 8) - 1 & -MAX(4 * VECTOR_LENGTH, 8); }

// One column of a matrix in any layout.
typedef struct {
    global scalar *top;
    int pitch;  // in bytes
} Column;

INLINE global scalar *entry_of(Column column, int row) {
#if PTX  // one instruction, where the compiler would take five
    global scalar *entry;
    __asm__("mad.wide.s32 %0, %1, %2, %3;" : "=l"(entry) : "r"(row), "r"(column.pitch), "l"(column.top));
    ASSUME_GLOBAL(entry);
    return entry;
#else
    return (global scalar *)((global char *)column.top + (long)row * column.pitch);
#endif
}

INLINE Column stored_column(const Factors *f, uint c) {
    Column column = {f->entries + PLACE(c), f->pitch};
    return column;
}

INLINE global scalar *stored_at(const Factors *f, int position, int place) {
    Column column = {f->entries + place, f->pitch};
    return entry_of(column, f->tile->order[position]);
}

INLINE global scalar *entry_at(const Factors *f, int position, uint c) { return stored_at(f, position, PLACE(c)); }

INLINE void tile_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }

// Ends the fetches, and makes them visible to the group.
INLINE void await_tile(void) {
    COPY_COMMIT();
    COPY_WAIT(0);
    tile_barrier();
}

// A panel is moved by rows of WIDTH consecutive work-items, each with its own column.
#define PANEL_COLUMN (ITEM % WIDTH)
#define FOR_PANEL(i, rows) \
    ROLLED for (int top_ = 0; top_ < (rows); top_ += 4 * DOWN) \
        UNROLL for (int k_ = 0, i = top_ + ITEM / WIDTH; k_ < 4; k_++, i += DOWN) if (i < (rows))

// The rows at positions first .. end.
INLINE void fetch_panel(const Factors *f, Column mine, int first, int end) {
    local Tile *tile = f->tile;
    ROLLED for (int top = 0; top < end - first; top += 4 * DOWN) {
        int i = top + ITEM / WIDTH;
        local const int *order = tile->order + first + i;
        local scalar *to = tile->line + i * PITCH + PANEL_COLUMN;
        int rows[4];
        UNROLL for (int k = 0; k < 4; k++) rows[k] = order[k * DOWN];
        UNROLL for (int k = 0; k < 4; k++) if (4 * DOWN <= 32 || i + k * DOWN < SIZE)
            copy_entry_async(to + k * DOWN * PITCH, entry_of(mine, rows[k]));
    }
    await_tile();
}

// Starts to fetch WIDTH rows of one column, from position `first`, into a line.
INLINE void fetch_across(const Factors *f, Column column, int first, int line) {
    int rows[WIDTH];
    FOR_WIDTH(i) rows[i] = f->tile->order[first + i];
    local scalar *to = f->tile->line + line * PITCH;
    FOR_WIDTH(i) copy_entry_async(to + i, entry_of(column, rows[i]));
}

// Stores the first `columns`, with every row at its position and every entry in its column. `lu` may be the workspace.
INLINE void store_in_order(const Factors *f, global scalar *lu, int pitch, int columns) {
    ROLLED for (int left = 0; left < columns; left += WIDTH) {
        Column to = {lu + left + PANEL_COLUMN, pitch};
        tile_barrier();  // all are done with the tile, and with the rows where they are
        fetch_panel(f, stored_column(f, left + PANEL_COLUMN), 0, f->n);
        FOR_PANEL(i, left + PANEL_COLUMN < columns ? f->n : 0) *entry_of(to, i) = f->tile->line[i * PITCH + PANEL_COLUMN];
    }
}
