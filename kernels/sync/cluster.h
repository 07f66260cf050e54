// A thread-block cluster: groups that are certain to run together, and can write to each other's local memory.
// It takes CUDA and compute capability 9.0.
//
// A Receipt is PTX's mbarrier. Its phase ends when the bytes that it was told to expect have all been sent to
// it, and makes them visible to whoever has waited for that.
#include "common/launch.h"

#if SYNC == CLUSTER
typedef ulong Receipt;

// Everything that a group wrote before this is visible to the whole cluster after it.
INLINE void cluster_barrier(void) { __asm__ volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Orders nothing. A group must not end while others may send to it.
INLINE void cluster_meet(void) { __asm__ volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

// By one work-item, before a cluster_barrier.
INLINE void open_receipt(local Receipt *receipt) {
    __asm__ volatile("mbarrier.init.shared.b64 [%0], 1; fence.mbarrier_init.release.cluster;" :: "r"(shared_address(receipt)) : "memory");
}

// By one work-item, once in each phase. The bytes may already be arriving.
INLINE void expect_bytes(local Receipt *receipt, int bytes) {
    __asm__ volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(shared_address(receipt)), "r"(bytes) : "memory");
}

// Sends 16 bytes to group `rank`. `to` and `receipt` are our own copies of its variables.
INLINE void send_vector(int rank, local void *to, uint4 words, local Receipt *receipt) {
    __asm__ volatile("{ .reg .b32 to, receipt;"
                     "mapa.shared::cluster.u32 to, %1, %0; mapa.shared::cluster.u32 receipt, %2, %0;"
                     "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [receipt]; }"
                     :: "r"(rank), "r"(shared_address(to)), "r"(shared_address(receipt)),
                        "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
}

// Waits for a short while at most. Acquires what other groups' send_vector released, at the cluster's scope.
INLINE bool has_received(local Receipt *receipt, int phase) {
    uint done;
    __asm__ volatile("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(shared_address(receipt)), "r"(phase & 1) : "memory");
    return done;
}
#endif
