"""Every function for torch and JAX describes its parameters, and has an example that runs."""

import pytest
from docstrings import assert_described, assert_example_runs, public_names

import pivotsolve as ps


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_docstrings(framework):
    pytest.importorskip(framework)
    for name, function in public_names(getattr(ps, framework)).items():
        assert_described(function)
        assert_example_runs(name, function)
