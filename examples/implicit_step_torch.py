"""Fit the rate constants of stiff reaction chains, by differentiating through implicit Euler steps.

Each chain has species that turn into their neighbours, y' = K y, and the fastest rate is a thousand times
the slowest. A step solves (I - hK) y⁺ = y for all chains at once. The fit runs twice, and only the module
that `solve` comes from differs. Needs PyTorch, and uses its GPU if there is one.
"""

import time
from types import ModuleType

import torch

import pivotsolve.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CHAINS = 50_000 if DEVICE == "cuda" else 100
SPECIES, ITERATIONS = 16, 40
STEPS = (0.01, 0.1, 1.0, 10.0)


def simulate(linalg: ModuleType, log_rates: torch.Tensor) -> torch.Tensor:
    """The logarithms of the amounts after each step. Every reaction runs backwards at a tenth of its rate."""
    rates = log_rates.exp()
    flows = torch.diag_embed(rates, -1) + torch.diag_embed(rates / 10, 1)
    k = flows - torch.diag_embed(flows.sum(-2))
    identity = torch.eye(SPECIES, device=DEVICE)
    amounts = [torch.ones(CHAINS, SPECIES, 1, device=DEVICE)]
    for h in STEPS:
        amounts.append(linalg.solve(identity - h * k, amounts[-1]))
    return torch.cat(amounts[1:], -1).log()


def fit(linalg: ModuleType, measured: torch.Tensor, iterations: int) -> torch.Tensor:
    log_rates = torch.zeros(CHAINS, SPECIES - 1, device=DEVICE, requires_grad=True)
    optimiser = torch.optim.Rprop([log_rates], lr=0.1, step_sizes=(1e-6, 0.5))
    for _ in range(iterations):
        optimiser.zero_grad()
        (simulate(linalg, log_rates) - measured).square().sum().backward()
        optimiser.step()
    return log_rates.detach()


def main() -> None:
    torch.manual_seed(0)
    truth = torch.empty(CHAINS, SPECIES - 1, device=DEVICE).uniform_(-3.5, 3.5)
    measured = simulate(torch.linalg, truth)
    print(f"{CHAINS:,} chains of {SPECIES} species on {DEVICE}, {ITERATIONS} iterations")
    for linalg in (torch.linalg, pivotsolve.torch):
        fit(linalg, measured, 1).cpu()  # compiles
        start = time.perf_counter()
        error = (fit(linalg, measured, ITERATIONS) - truth).abs().median().item()
        seconds = time.perf_counter() - start
        print(f"{linalg.__name__:>16}: {seconds:.2f} s, median relative error of a rate {error:.0e}")
        assert error < 0.05


if __name__ == "__main__":
    main()
