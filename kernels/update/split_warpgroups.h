// The product of update/split_slices.h by Hopper's wgmma. Four warps of 16 x 128 entries each work as one, and the
// tensor cores read their operands from local memory, in the background.
//
// The products with a low half are small enough to be summed there over the whole depth. They keep the tensor cores
// busy while the warps add up the high products, and go on reading a slice until the next one's high products are done.
#define PIECE DEPTH

static_assert(TILE_ROWS == TILE_COLS && WARP_ROWS == 16 && WARP_COLS == 128);

// One work-item has the copy engine fetch a slice. The slice's mbarrier counts the bytes that arrive.
INLINE void open_slices(local Slice *slices) {
    if (ITEM < STAGES) __asm__ volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(shared_address(slices[ITEM].arrival)) : "memory");
    __asm__ volatile("fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);  // the mbarriers, to the group and the copy engine
}

INLINE void copy_slice(local Slice *slice, global const float *a, global const float *b, bool exists) {
    const uint arrival = shared_address(slice->arrival), bytes = sizeof slice->a;
    if (ITEM == 0) {
        __asm__ volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(arrival), "r"(exists * 2 * bytes) : "memory");
#define COPY(to, from) __asm__ volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" \
                                        :: "r"(shared_address(to)), "l"(from), "n"(bytes), "r"(arrival) : "memory")
        if (exists) COPY(slice->a, a);
        if (exists) COPY(slice->b, b);
    }
}

// `lap` counts the stage's earlier slices. Only a fault of the hardware could use up the tries.
INLINE void await_slice(local Slice *slice, uint lap) {
    __asm__ volatile("{ .reg .pred waiting; .reg .u32 tries; mov.u32 tries, 1 << 24;"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 waiting, [%0], %1; @waiting bra done;"
                     "sub.u32 tries, tries, 1; setp.ne.u32 waiting, tries, 0; @waiting bra again; trap; done: }"
                     :: "r"(shared_address(slice->arrival)), "r"(lap % 2) : "memory");
}

enum { TOTAL, HIGH, LOW };  // the planes of Sums

typedef struct {
    uint a, b;  // addresses in local memory, in Words
} Piece;

INLINE void load_piece(Piece *piece, local const Slice *slice, int top, int left, const int k) {
    piece->a = shared_address(slice->a[0] + top / 64 * 8) / sizeof(Words);
    piece->b = shared_address(slice->b) / sizeof(Words);
}

// Its other fields are the distances to a line's next 4 words, and to the next 8 lines.
INLINE ulong descriptor(uint address) { return upsample(32, (8 << 16) + address); }

#if FLOAT16
#define WGMMA(operands) "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 " operands ", 1, 1, 0, 0;"
#else
#define WGMMA(operands) "wgmma.mma_async.sync.aligned.m64n128k8.f32.tf32.tf32 " operands ", 1, 1;"
#endif
#define SQUARES(j) "+f"(sums[0][j][0]), "+f"(sums[0][j][1]), "+f"(sums[1][j][0]), "+f"(sums[1][j][1])
#define FOUR_SQUARES(j) SQUARES(j), SQUARES(j + 1), SQUARES(j + 2), SQUARES(j + 3)
#define ALL_SQUARES FOUR_SQUARES(0), FOUR_SQUARES(4), FOUR_SQUARES(8), FOUR_SQUARES(12)

// Starts sums += a * b, or unless `adding`, sums = a * b.
INLINE void start_product(float sums[2][16][2], uint a, uint b, int adding) {
    __asm__ volatile("{ .reg .pred adding; setp.ne.b32 adding, %66, 0;" WGMMA(
        "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,"
        "%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,"
        "%57,%58,%59,%60,%61,%62,%63}, %64, %65, adding") "}"
        : ALL_SQUARES : "l"(descriptor(a)), "l"(descriptor(b)), "r"(adding));
}

// Waits until `sums` is complete, which is when only so many later batches of products are still running.
template <int later> INLINE void await_products(float sums[2][16][2]) {
    __asm__ volatile("wgmma.wait_group.sync.aligned %64;" : ALL_SQUARES : "n"(later) : "memory");
}

INLINE void add_piece(UpdateJob job, Sums sums, const Piece *piece) {
    const int step = 4 * TILE_ROWS, low = 16;  // in Words
    __asm__ volatile("wgmma.fence.sync.aligned;" ::: "memory");  // the warps' use of the sums, before the tensor cores'
    UNROLL for (int k = 0; k < STEPS * step; k += step) start_product(sums[HIGH], piece->a + k, piece->b + k, k);
    __asm__ volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    UNROLL for (int k = 0; k < STEPS * step; k += step) {
        start_product(sums[LOW], piece->a + k + low, piece->b + k, true);
        start_product(sums[LOW], piece->a + k, piece->b + k + low, true);
    }
    __asm__ volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    await_products<1>(sums[HIGH]);
    FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e) sums[TOTAL][i][j][e] += sums[HIGH][i][j][e];
}

INLINE void add_low_products(Sums sums) {
    await_products<0>(sums[LOW]);
    FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e) sums[TOTAL][i][j][e] = fma(sums[LOW][i][j][e], 1 / LOW_SCALE, sums[TOTAL][i][j][e]);
}
