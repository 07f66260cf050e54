"""Newton's method on many small systems at once, with kept factors, a few of them singular.

Each member is a chain of springs that stiffen as they stretch. A chain with a broken spring has no
equilibrium and a singular Jacobian: it comes out as NaN, and the others are not held up. Needs torch.
"""

import time

import torch

import pivotsolve as ps

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CHAINS, SPRINGS, BROKEN = 100_000 if DEVICE == "cuda" else 1000, 8, [3, 141, 592]
JACOBIANS, STEPS_EACH = 4, 3

torch.manual_seed(0)
like = {"dtype": torch.float64, "device": DEVICE}
stiffness, load = 1 + torch.rand(CHAINS, SPRINGS, **like), 0.1 * torch.rand(CHAINS, SPRINGS, **like)
stiffness[BROKEN, -1] = 0
stretching = torch.eye(SPRINGS, **like) - torch.diag(torch.ones(SPRINGS - 1, **like), -1)


def imbalance(u: torch.Tensor) -> torch.Tensor:
    stretch = u @ stretching.T
    return (stiffness * (stretch + stretch**3)) @ stretching - load


def jacobian(u: torch.Tensor) -> torch.Tensor:
    slopes = stiffness * (1 + 3 * (u @ stretching.T) ** 2)
    return stretching.T @ (slopes[..., None] * stretching)


def newton() -> torch.Tensor:
    """With these options nothing waits for the GPU, so a CUDA graph could capture the loop."""
    u = torch.zeros_like(load)
    for _ in range(JACOBIANS):
        factors = ps.factor(jacobian(u), check=False, errors="nan")
        for _ in range(STEPS_EACH):
            u = u - torch.as_tensor(factors.solve(imbalance(u)[..., None]))[..., 0]
    return u


newton().cpu()  # compiles the kernels
start = time.perf_counter()
u = newton()
lost = u.isnan().any(dim=1)
members, seconds = lost.nonzero().flatten().tolist(), time.perf_counter() - start
worst = imbalance(u)[~lost].abs().max().item()
print(f"{CHAINS:,} chains on {DEVICE} in {1e3 * seconds:.1f} ms. The largest imbalance is {worst:.1e}.")
print("No equilibrium:", members)
assert members == BROKEN and worst < 1e-12
