"""What pyproject.toml declares, against what the package imports."""

import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.test_structure import PACKAGE, imports


def test_every_library_that_is_imported_is_declared_with_a_floor():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "dev"]
    required = [Requirement(line) for lines in (project["dependencies"], *extras) for line in lines]
    assert all(">=" in str(requirement.specifier) for requirement in required)
    declared = {canonicalize_name(requirement.name) for requirement in required}
    # Python has zstd from 3.14 on, and before that backports.zstd, which is declared, stands in.
    standard = {*sys.stdlib_module_names, "compression", "backports"}
    libraries = {to.partition(".")[0] for _, to in imports()} - standard - {"interp"}
    providers = packages_distributions()
    assert {
        library
        for library in libraries
        if declared.isdisjoint(map(canonicalize_name, providers.get(library, [library])))
    } == set()
