"""Which part of the package may import which, and where its constants come from."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "rtdm_sklearn"
MODELS = sorted(path.parent.name for path in PACKAGE.glob("_models/*/__init__.py"))


def imports(path):
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def ours(pattern):
    """The package's own names that the files import, without the package's name."""
    paths = list(PACKAGE.glob(pattern))
    assert paths
    names = {name.partition(".") for path in paths for name in imports(path)}
    return {rest for first, _, rest in names if first == PACKAGE.name}


def test_the_core_stands_alone():
    assert {name.split(".")[0] for name in ours("_core/**/*.py")} == {"_core", "exceptions"}
    others = {
        name.split(".")[0] for path in PACKAGE.glob("_core/**/*.py") for name in imports(path)
    }
    assert not others & {"sklearn", "dask"}


@pytest.mark.parametrize(
    "pattern", ["_input/*.py", "_estimator.py", "_storage/*.py", "regularizers/*.py", "testing.py"]
)
def test_shared_code_imports_no_model(pattern):
    assert not [name for name in ours(pattern) if re.match("_models|Regularized|TextTopic", name)]


@pytest.mark.parametrize("model", MODELS)
def test_no_model_imports_another(model):
    names = ours(f"_models/{model}/*.py")
    assert {name.split(".")[1] for name in names if name.startswith("_models.")} == {model}
    assert not [name for name in names if re.match("Regularized|TextTopic", name)]


def test_the_example_uses_public_names_only():
    source = (PACKAGE.parent / "doc" / "examples" / "own_model.py").read_text(encoding="utf-8")
    assert not re.search(r"\._[a-z]|import _", source)


def test_every_constant_says_where_it_comes_from():
    unexplained = []
    for path in PACKAGE.rglob("*.py"):
        for paragraph in path.read_text(encoding="utf-8").split("\n\n"):
            names = re.findall(
                r"^(?!_VERSION|FORMAT)(_?[A-Z_]+) = [-(]?\d", paragraph, re.MULTILINE
            )
            if names and not re.search("^# (Derived|Tuned|Fixed)", paragraph, re.MULTILINE):
                unexplained += names
    assert not unexplained
