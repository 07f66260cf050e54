"""The annotations agree with the run time. .ci/user_program.py has what a type checker makes of them."""

import inspect
import re
import tomllib
import typing
from pathlib import Path

import numpy as np
import pytest

import pivotsolve as ps
from pivotsolve.acceleration.switch import LIBRARIES
from pivotsolve.api import options
from pivotsolve.strategies import NAMES, persistent

FUNCTIONS = [getattr(ps, name) for name in ps.__all__] + [ps.Factorization.solve]


def values_of(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    return {value for part in typing.get_args(annotation) for value in values_of(part)}


@pytest.mark.parametrize("function", [f for f in FUNCTIONS if typing.get_overloads(f)])
def test_overloads_have_the_parameters_and_defaults_of_their_function(function):
    def parameters(f):
        return [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]

    for overload in typing.get_overloads(function):
        assert parameters(overload) == parameters(function)


@pytest.mark.parametrize(
    "option, annotation",
    [("assume_a", options.Structure), ("errors", options.Errors), ("precision", options.Precision)],
)
def test_a_literal_has_the_values_that_the_error_lists(option, annotation):
    with pytest.raises(ValueError) as error:
        ps.solve(np.eye(2), np.ones(2), **{option: "?"})
    assert set(re.findall(r"""['"](\w[\w ]*)['"]""", str(error.value))) == values_of(annotation)


def test_every_barrier_and_library_has_its_literal():
    assert [name.partition(":")[2] for name in NAMES if ":" in name] == list(persistent.BARRIERS)
    assert values_of(typing.get_type_hints(ps.accelerate)["libraries"]) == set(LIBRARIES)


def test_help_and_completion_see_the_names_that_are_imported_late():
    assert set(ps.__all__) <= set(dir(ps))


def test_the_version_is_the_same_everywhere():
    root = Path(__file__).parents[2]
    assert tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"] == ps.__version__
    assert re.findall(r"^## (.*)", (root / "CHANGELOG.md").read_text(), re.M)[0] == ps.__version__
