// The formulas of the accuracy checks, shared by the kernels for small and for large matrices.
//
// The condition estimate is Hager's, with Higham's extra probe (as in LAPACK's gecon), for a fixed
// number of steps. Each solve gives a lower bound on the 1-norm of the inverse:
//
//   solve with FLAT and with ALTERNATING probes
//   ESTIMATE_STEPS times:  solve the conjugate transpose with the signs of the last solution,
//                          solve with the unit vector at that result's largest entry
//
// ESTIMATE_STEPS and ERROR_LIMIT, in units of EPSILON, come from pivotsolve/algorithms/checks.py.
#include "common/launch.h"

// The columns of a matrix's row of statistics.
enum { NORM, LARGEST_IN_A, RCOND, LARGEST_IN_U };

// Probes have about the size sqrt(norm), so that neither they nor the solutions leave the type's range.
INLINE real probe_size(real norm) { return norm > 0 && isfinite(norm) ? sqrt(norm) : 1; }

// Both have 1-norm 1 before scaling.
INLINE real flat_probe(int n) { return (real)1 / n; }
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

// Large batches in single precision nearly always hold such a matrix, so the host is spared the search.
INLINE void judge_rcond(global uint *status, real rcond, uint member) {
    if (rcond >= EPSILON) return;
    device_add(status + ILL_CONDITIONED, 1);
    device_max(status + FIRST_ILL_CONDITIONED, ~member);
}

INLINE void judge_backward_error(global uint *status, real error, int n) {
    if (!(error < ERROR_LIMIT * EPSILON * fmax((real)1, (real)n / 4096))) report(status, INACCURATE);
}
