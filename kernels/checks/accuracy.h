// The formulas of the accuracy checks, shared by the kernels for small and for large matrices.
//
// The condition estimate is Hager's, with Higham's extra probe (as in LAPACK's gecon), for a fixed
// number of steps. Each solve gives a lower bound on the 1-norm of the inverse:
//
//   solve with the FIRST and with the ALTERNATING probe
//   ESTIMATE_STEPS times:  solve the conjugate transpose with the signs of the last solution,
//                          solve with the unit vector at that result's largest entry
//
// ESTIMATE_STEPS and ERROR_LIMIT, in units of EPSILON, come from pivotsolve/algorithms/checks.py.
#include "checks/magnitude.h"

// The columns of a matrix's row of statistics.
enum { NORM, LARGEST_IN_A, RCOND, LARGEST_IN_U };

// Probes have about the size sqrt(norm), so that neither they nor the solutions leave the type's range.
INLINE real probe_size(real norm) { return norm > 0 && isfinite(norm) ? sqrt(norm) : 1; }

// Both have 1-norm 1 before scaling.
//
// LAPACK's first probe is flat, and misses a near null vector whose entries sum to zero. The smallest pivot
// betrays one, so its row, `weakest`, gets a little more weight: the inverse magnifies that if it matters.
INLINE real first_probe(int i, int n, uint weakest) {
    real extra = weakest < n ? (real)1 / 32 : 0;
    return (i == weakest ? 1 + extra : 1) / (n + extra);
}
INLINE real alternating_probe(int i, int n) {
    return (i % 2 ? -1 : 1) * (1 + (real)i / max(n - 1, 1)) / (n > 1 ? (real)1.5f * n : 1);
}

INLINE scalar sign_of(scalar x) {
#if COMPLEX
    real size = modulus(x);
    return size > 0 ? x / size : ONE;
#else
    return x < 0 ? -1 : 1;
#endif
}

// `estimate` is the largest 1-norm among the solutions. An overflow on the way gives 0.
INLINE real rcond_of(real norm, real estimate, bool singular) {
    real rcond = 1 / (norm / probe_size(norm) * estimate);
    return singular || !isfinite(rcond) ? 0 : rcond;
}

// residual / (norm * solution), through square roots so that nothing overflows or underflows.
INLINE real backward_error_of(real residual, real norm, real solution) {
    if (!isfinite(solution)) return NAN;
    real root = residual == 0 ? 0 : sqrt(residual) / sqrt(norm) / sqrt(solution);
    return root * root;
}

// An equation's own backward error is |b - a x| / (max |a| * `size`), with `size` the 1-norm of x. Unlike
// the norms of the whole system, it does not depend on the equations' units. This is all but the max |a|.
//
// Each of its products may have underflowed, and the device may read a subnormal entry of a or b as zero.
// All that this can hide is added, so a system too close to zero fails until it is scaled. `in_b` covers this
// equation's b, and perhaps others of the same right-hand side.
INLINE real row_misfit(scalar residual, Peak in_b, real size, int n) {
    if (size == 0) return in_b || key_of(residual) ? INFINITY : 0;
    return (modulus(residual) + n * SMALLEST_NORMAL) / size + SMALLEST_NORMAL;
}

INLINE real error_limit(int n) { return ERROR_LIMIT * EPSILON * fmax((real)1, (real)n / 4096); }

// A row far under A's largest entry hardly counts in the norms, and partial pivoting passes it over. In a tiny
// matrix that takes more, so that chance makes such a row in only one random matrix of a hundred million.
INLINE bool is_small(real peak, real largest, int n) { return peak * (real)(2 << max(30 / max(n, 2), 5)) < largest; }

// The error from which a row asks for refinement. For a small row that is a few times the residual's own
// rounding, where LAPACK's gesvx ends. Among the others, the worst of very many strays further than their sum.
INLINE real row_limit(bool of_small_row, int n) {
    return of_small_row ? 4 / sqrt((float)n) * EPSILON : error_limit(n) * clamp((float)n / 2048, 1.0f, 2.0f);
}

// Large batches in single precision nearly always hold such a matrix, so the host is spared the search.
INLINE void judge_rcond(global uint *status, real rcond, uint member) {
    if (rcond >= EPSILON) return;
    device_add(status + ILL_CONDITIONED, 1);
    device_max(status + FIRST_ILL_CONDITIONED, ~member);
}

INLINE void judge_backward_error(global uint *status, real error, int n) {
    if (!(error < error_limit(n))) report(status, INACCURATE);
}

// Whether row_misfit / `peak` reaches row_limit, without dividing. A work-item does it for its own row, in
// place of a search for the worst.
INLINE void judge_row(global uint *status, scalar residual, Peak in_b, real size, real peak, real largest, int n) {
    real allowed = (row_limit(is_small(peak, largest, n), n) * peak - SMALLEST_NORMAL) * size;
    bool failed = size == 0 ? in_b != 0 : as_real(key_of(residual)) + n * SMALLEST_NORMAL > allowed;
    if (failed) report(status, INACCURATE);
}
