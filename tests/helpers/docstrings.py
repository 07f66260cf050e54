"""What a public name's docstring must hold."""

import dataclasses
import doctest
import inspect
import re


def public_names(*owners):
    """Each module's `__all__`, each class itself, and the public methods of all those classes, by name."""
    found = {}
    for owner in owners:
        if inspect.ismodule(owner):
            found |= {f"{owner.__name__}.{name}": getattr(owner, name) for name in owner.__all__}
        else:
            found[owner.__name__] = owner
    for name, kind in list(found.items()):
        if inspect.isclass(kind):
            members = vars(kind).items()
            found |= {f"{name}.{key}": f for key, f in members if inspect.isfunction(f) and key[0] != "_"}
    return found


def listed(thing, heading):
    """The names that a section of a docstring in NumPy's style describes."""
    section = re.search(rf"^{heading}\n-+\n(.*?)\n\n\w[\w ]*\n-+\n", inspect.getdoc(thing), re.M | re.S)
    entries = re.findall(r"^\*?(\w[\w, ]*?)(?: : .*)?$", section[1], re.M) if section else []
    return [name for entry in entries for name in entry.split(", ")]


def assert_described(thing):
    """A function lists exactly its parameters, and a class at least its public fields and properties."""
    if inspect.isclass(thing):
        names = [name for name, member in vars(thing).items() if isinstance(member, property)]
        names += (
            [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        )
        missing = {name for name in names if name[0] != "_"} - set(listed(thing, "Attributes"))
        assert not missing, f"Attributes lacks {missing}"
    else:
        wanted = sorted(set(inspect.signature(thing).parameters) - {"self"})
        assert sorted(listed(thing, "Parameters")) == wanted, f"Parameters must list {wanted}"


def assert_example_runs(name, thing):
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), {"__name__": name}, name, None, 0)
    assert test.examples, f"{name} has no example"
    assert not any(example.options.get(doctest.SKIP) for example in test.examples), "an example is skipped"
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(test, out=report.append).failed, "".join(report)
