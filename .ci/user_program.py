"""What a user's type checker must see. `make lint` checks this file, and nothing runs it.

An ignore comment that is not needed is an error, so each one marks a mistake that must be caught.
"""

from typing import Any, Literal, assert_type

import numpy as np
import pyopencl.array
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator

import pivotsolve as ps

Host = NDArray[Any]


# The members of torch's and JAX's arrays that decide their kind. `make lint` installs neither library.
class Tensor:
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        raise NotImplementedError

    def __array__(self) -> Host:
        raise NotImplementedError


class JaxArray:
    def block_until_ready(self) -> "JaxArray":
        raise NotImplementedError

    def __array__(self) -> Host:
        raise NotImplementedError


def on_the_host(a: NDArray[np.int64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    assert_type(ps.solve(a, a), Host)  # not integers
    assert_type(ps.solve([[2, 1], [1, 3]], [3.0, 4.0]), Host)
    assert_type(ps.solve(2, 4.0), Host)
    assert_type(ps.solve(a, b, out=b), Host)
    assert_type(ps.inv(a), Host)
    assert_type(ps.lu_factor(a), tuple[Host, Host])
    assert_type(ps.lu_solve(ps.lu_factor(a), b), Host)
    assert_type(ps.lu(a), tuple[Host, ...])
    assert_type(ps.solve_triangular(a, b, "T"), Host)
    assert_type(ps.solve_banded((1, 1), a, b), Host)
    assert_type(ps.solve_rectangular(a, b), Host)
    assert_type(ps.echelon(a).null_space(), Host)
    assert_type(ps.factor(a).solve(b), Host)
    assert_type(ps.det(a), Any)  # a scalar or an array
    assert_type(ps.slogdet(a).sign, Any)
    report = ps.solve_report(a, b)
    assert_type(report.x, Host)
    assert_type(report.precision, Literal["full", "mixed"])
    assert_type(list(map(ps.solve, [a], [b])), list[Host])
    LinearOperator(a.shape, matvec=ps.factor(a).solve, dtype=np.float64)
    np.testing.assert_allclose(a @ ps.solve(a, b), np.abs(ps.solve(a, b)))
    return ps.solve(a, b)


def on_a_device(a: Tensor, jax: JaxArray, opencl: pyopencl.array.Array, host: NDArray[np.float64]) -> None:
    assert_type(ps.solve(a, a, out=a), Tensor)
    assert_type(ps.solve(a, host), Tensor)
    assert_type(ps.solve([[1.0]], a), Tensor)
    assert_type(ps.solve(jax, jax), JaxArray)
    assert_type(ps.solve(opencl, host), pyopencl.array.Array)
    assert_type(ps.inv(a), Tensor)
    assert_type(ps.lu_solve(ps.lu_factor(a), host), Tensor)
    assert_type(ps.lu(a), tuple[Tensor, ...])
    assert_type(ps.solve_triangular(a, a), Tensor)
    assert_type(ps.solve_banded((1, 1), a, a), Tensor)
    assert_type(ps.solve_rectangular(a, a), Tensor)
    assert_type(ps.echelon(a).matrix, Tensor)
    assert_type(ps.solve_report(a, a).x, Tensor)
    assert_type(ps.det(a), Tensor)
    assert_type(ps.slogdet(a).logabsdet, Tensor)
    assert_type(ps.factor(host).solve(a), Tensor)
    assert_type(ps.factor(a).solve(host), Host)
    ps.solve(ps.to_device(host), host).get()


def options(a: Host) -> None:
    ps.solve(a, a, assume_a="pos", strategy="persistent:tree", precision="mixed", errors="nan", device="gpu")
    ps.solve(a, a, strategy=lambda shape, dtype: "workgroup" if shape[-1] < 64 else "auto")
    ps.solve(a, a, strategy=ps.choose, device=ps.devices()[0])
    ps.solve(a, a, strategy=ps.choose(a.shape, a.dtype))
    ps.solve(a, a, strategy=ps.choose(a.shape, a.dtype).strategy)
    with ps.accelerate("numpy"):
        ps.testing.assert_solves(a, ps.dask.solve(a, a), a)


def mistakes(a: Host, tensor: Tensor) -> None:
    ps.sovle(a, a)  # type: ignore[attr-defined]
    ps.testing.assert_sovles(a, a, a)  # type: ignore[attr-defined]
    ps.solve(a, a, precision="mixd")  # type: ignore[call-overload]
    ps.solve(a, a, strategy="persistant")  # type: ignore[call-overload]
    ps.solve(a, a, errors="ignore")  # type: ignore[call-overload]
    ps.solve(a, a, assume_a="triangular")  # type: ignore[call-overload]
    ps.solve(a, None)  # type: ignore[call-overload]
    ps.solve(a, a).get()  # type: ignore[attr-defined]
    ps.solve(tensor, a).flags  # type: ignore[attr-defined]  # noqa: B018
    ps.factor(a, precision="half")  # type: ignore[arg-type]
    ps.factor(a).solve(a, trans="T")  # type: ignore[call-overload]
    ps.lu_solve((a, a), a, trans=3)  # type: ignore[call-overload]
    ps.solve_triangular(a, a, trans="H")  # type: ignore[call-overload]
    ps.dask.solve(a, a, strategy="fast")  # type: ignore[arg-type]
    ps.accelerate("pytorch")  # type: ignore[arg-type]
