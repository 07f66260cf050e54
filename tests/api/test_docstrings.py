"""Every public name describes its parameters, and has an example that runs."""

import pytest
from docstrings import assert_described, assert_example_runs, public_names

import pivotsolve as ps
from pivotsolve.acceleration import Switch
from pivotsolve.api.rectangular import Echelon
from pivotsolve.bench.search import Search

PUBLIC = public_names(ps, Echelon, Switch, ps.testing, ps.dask)


@pytest.mark.parametrize("name", PUBLIC)
def test_parameters_are_described(name):
    assert_described(PUBLIC[name])


@pytest.mark.parametrize("name", PUBLIC)
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Search, "stages", lambda _: {})  # or `tune` would measure for two minutes
    assert_example_runs(name, PUBLIC[name])
