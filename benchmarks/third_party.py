"""Tasks in other people's libraries, for the suite `programs`. Nothing here mentions pivotsolve.

Each takes a function that scales its sizes, sets up its data, and returns the function that is timed. That
returns one array, by which the answers are compared.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

Size = Callable[[int], int]
Task = Callable[[], Any]


def _tensor(array: Any, dtype: str = "float32") -> Any:
    import torch

    return torch.tensor(array.astype(dtype), device="cuda" if torch.cuda.is_available() else "cpu")


def splines(size: Size) -> Task:
    """kornia: fit and apply 16 thin-plate splines of 500 points"""
    from kornia.geometry import get_tps_transform, warp_points_tps

    points = np.random.default_rng(0).uniform(-1, 1, (size(16), size(500), 2))
    source, target = _tensor(points, "float64"), _tensor(points + 0.1 * np.sin(3 * points), "float64")
    return lambda: warp_points_tps(source, target, *get_tps_transform(source, target))


def homographies(size: Size) -> Task:
    """kornia: 16,384 homographies from 16 matches each"""
    from kornia.geometry import find_homography_dlt

    points = np.random.default_rng(0).uniform(-1, 1, (size(16384), 16, 2))
    first, second = _tensor(points), _tensor((points + 0.2) / (1 + 0.1 * points[..., :1]))
    return lambda: find_homography_dlt(first, second, solver="lu")


def cayley(size: Size) -> Task:
    """torch: the gradient of an orthogonal layer of 1024, by Cayley's map"""
    import torch

    torch.manual_seed(0)
    x = _tensor(np.random.default_rng(0).standard_normal((256, n := size(1024))))
    layer = torch.nn.Linear(n, n, bias=False, device=x.device)
    torch.nn.utils.parametrizations.orthogonal(layer, orthogonal_map="cayley")
    torch.nn.init.normal_(layer.parametrizations.weight.original, std=n**-0.5)  # or else it solves with I
    return lambda: torch.autograd.grad((layer(x) - x.flip(1)).square().mean(), list(layer.parameters()))[0]


def grating(size: Size) -> Task:
    """torcwa: a patterned layer on three films, 225 Fourier orders"""
    import torch
    import torcwa

    x = np.linspace(-1, 1, 128)
    pillar, order = _tensor(np.where(x[:, None] ** 2 + 2 * x**2 < 0.4, 6.0, 1.0), "float64"), size(7)

    def task() -> Any:
        cell = torcwa.rcwa(
            1 / 532, [order, order], [300.0, 300.0], dtype=torch.complex128, device=pillar.device
        )
        cell.add_input_layer(eps=2.13)
        cell.set_incident_angle(inc_ang=0.1, azi_ang=0.0)
        for thickness, eps in ((80.0, 4.0), (110.0, 2.1), (80.0, 4.0), (300.0, pillar)):
            cell.add_layer(thickness, eps)
        cell.solve_global_smatrix()
        return cell.S_parameters(orders=[0, 0])

    return task


def small_warps(size: Size) -> Task:
    """kornia: 50 perspective warps of one small image (no solves)"""
    import torch
    from kornia.geometry import get_perspective_transform, warp_perspective

    generator = np.random.default_rng(0)
    image, corners = (
        _tensor(generator.random((1, 3, 64, 64))),
        np.array([[[0, 0], [63, 0], [63, 63], [0, 63]]]),
    )
    source, moved = _tensor(corners), _tensor(corners + generator.uniform(-8, 8, (size(50), 1, 4, 2)))
    return lambda: torch.cat(
        [warp_perspective(image, get_perspective_transform(source, to), (64, 64)) for to in moved]
    )


def single_homographies(size: Size) -> Task:
    """kornia: 20 homographies, one at a time (tiny calls)"""
    import torch
    from kornia.geometry import find_homography_dlt

    points = np.random.default_rng(0).uniform(-1, 1, (size(20), 1, 16, 2))
    first, second = _tensor(points), _tensor((points + 0.2) / (1 + 0.1 * points[..., :1]))
    return lambda: torch.cat(
        [find_homography_dlt(*pair, solver="lu") for pair in zip(first, second, strict=True)]
    )


def _compiled(function: Callable[..., Any], *operands: Any) -> Task:
    import jax

    with jax.enable_x64(True):
        operands = jax.device_put(operands)
        return functools.partial(jax.jit(function).lower(*operands).compile(), *operands)


def stiff_ensemble(size: Size) -> Task:
    """diffrax: 1024 stiff systems of 16 equations, by Kvaerno5"""
    import diffrax
    import jax
    import jax.numpy as jnp

    def field(t: Any, y: Any, rate: Any) -> Any:
        return 25.6 * (jnp.roll(y, 1) - 2 * y + jnp.roll(y, -1)) + rate * y * (1 - y)

    def integrate(rate: Any) -> Any:
        start = 0.2 + 0.1 * jnp.sin(2 * jnp.pi * jnp.arange(16) / 16)
        term, steps = diffrax.ODETerm(field), diffrax.PIDController(rtol=1e-6, atol=1e-8)
        return diffrax.diffeqsolve(
            term, diffrax.Kvaerno5(), 0.0, 1.0, 1e-3, start, rate, stepsize_controller=steps
        ).ys

    return _compiled(jax.vmap(integrate), np.linspace(2.0, 6.0, size(1024)))


def exponential(size: Size) -> Task:
    """JAX: expm of one matrix of 1024"""
    import jax.scipy.linalg

    n = size(1024)
    return _compiled(jax.scipy.linalg.expm, np.random.default_rng(0).standard_normal((n, n)) / n**0.5)


def slater(size: Size) -> Task:
    """JAX: the gradient of 65,536 log-determinants of 16"""
    import jax
    import jax.numpy as jnp

    generator = np.random.default_rng(0)
    weights, features = generator.standard_normal((32, 16)), generator.standard_normal((size(65536), 16, 32))
    return _compiled(jax.grad(lambda w, x: jnp.linalg.slogdet(jnp.tanh(x @ w))[1].mean()), weights, features)


def scattered(size: Size) -> Task:
    """CuPy: RBFInterpolator through 4000 points"""
    import cupy
    from cupyx.scipy.interpolate import RBFInterpolator

    points = cupy.asarray(np.random.default_rng(0).uniform(-1, 1, (size(4000), 3)))
    return lambda: RBFInterpolator(points, cupy.sin(points.sum(1)))(0.9 * points[:200])


def landmarks(size: Size) -> Task:
    """scikit-image: a thin-plate spline through 3000 landmarks"""
    from skimage.transform import ThinPlateSplineTransform

    points = np.random.default_rng(0).uniform(0, 1, (size(3000), 2))
    return lambda: ThinPlateSplineTransform.from_estimate(points, points + 0.1 * np.sin(3 * points))(
        points[:200]
    )


def ports(size: Size) -> Task:
    """scikit-rf: S to Z parameters, 32 ports at 401 frequencies"""
    from skrf.network import s2z

    s = 0.05 * np.random.default_rng(0).standard_normal((size(401), 32, 64)).view(complex)
    return lambda: s2z(s)


def radiation(size: Size) -> Task:
    """SciPy: solve_ivp by Radau, 1500 densely coupled equations"""
    from scipy.integrate import solve_ivp

    x = np.linspace(0, 1, n := size(1500))
    exchange = 50 / n * np.exp(-5 * np.abs(x - x[:, None]))
    exchange -= np.diag(exchange.sum(1))
    return lambda: solve_ivp(
        lambda _, y: exchange @ y**4, (0, 1), 1 + x, "Radau", jac=lambda _, y: 4 * exchange * y**3
    ).y[:, -1]


def oscillator(size: Size) -> Task:
    """SciPy: solve_ivp by Radau, Van der Pol's 2 equations (tiny calls)"""
    from scipy.integrate import solve_ivp

    return lambda: solve_ivp(
        lambda _, y: [y[1], 100 * (1 - y[0] ** 2) * y[1] - y[0]], (0, size(300)), [2, 0], "Radau"
    ).y[:, -1]


# Each with the relative difference of the answers that rounding explains.
PROGRAMS: dict[Callable[[Size], Task], float] = {
    splines: 1e-6,
    homographies: 1e-3,
    cayley: 1e-3,
    grating: 1e-6,
    small_warps: 1e-3,
    single_homographies: 1e-3,
    stiff_ensemble: 1e-6,
    exponential: 1e-9,
    slater: 1e-6,
    scattered: 1e-6,
    landmarks: 1e-4,
    ports: 1e-9,
    radiation: 1e-6,
    oscillator: 1e-6,
}
