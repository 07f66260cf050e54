// Gauss-Jordan elimination of [A | b] with one work-item for each entry.
//
// It is right only if barrier() stops every work-item, and barrier() stops only those of one group.
kernel void eliminate(global float *ab, int m) {
    int n = m + 1, i = get_global_id(0) / n, j = get_global_id(0) % n;
    for (int k = 0; k < m; k++) {
        int p = k;
        for (int r = k + 1; r < m; r++)
            if (fabs(ab[r * n + k]) > fabs(ab[p * n + k])) p = r;
        int from = i == k ? p : i == p ? k : i;  // the row that the swap brings here
        float scaled = ab[p * n + j] / ab[p * n + k];
        float entry = i == k ? scaled : ab[from * n + j] - ab[from * n + k] * scaled;
        barrier(CLK_GLOBAL_MEM_FENCE);  // meant: everyone has read before anyone writes
        ab[i * n + j] = entry;
        barrier(CLK_GLOBAL_MEM_FENCE);  // meant: everyone has written before anyone reads
    }
}
