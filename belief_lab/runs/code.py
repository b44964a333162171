"""A fingerprint of the code that a stage can reach, so that changed code never meets old results.

Names are followed from the stage's function through the package's source, down to single
functions, classes and constants. Comments, docstrings and the messages of `require` are left out.
"""

import ast
import hashlib
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
Name = tuple[Path, str]
LIBRARIES = (
    "torch",
    "lightning",
    "transformer-lens",
    "sae-lens",
    "transformers",
    "tokenizers",
    "peft",
    "sentence-transformers",
    "datasets",
    "concept-erasure",
    "scikit-learn",
    "statsmodels",
    "umap-learn",
    "numpy",
    "scipy",
)
"""Those whose version can change a result."""


def library_versions() -> dict[str, str | None]:
    return {name: installed_version(name) for name in LIBRARIES}


@cache
def installed_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


@cache
def code_fingerprint(function: Callable[..., None]) -> str:
    waiting, seen, texts = [(Path(inspect.getfile(function)), function.__name__)], set(), []
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            text, uses = _definition(*name)
            texts.append(text)
            waiting += uses
    return hashlib.sha256("\n".join(sorted(filter(None, texts))).encode()).hexdigest()


@cache
def _definition(file: Path, name: str) -> tuple[str, list[Name]]:
    """A name's own source, and the names that it uses."""
    imported, defined = _names(file)
    head, _, rest = name.partition(".")
    uses = [(home, ".".join(filter(None, (own, rest)))) for home, own in imported[head]]
    if rest:
        return "", [*uses, (file, head)]
    for node in (node for statement in defined[name] for node in _stripped(statement)):
        if isinstance(node, ast.Name):
            uses.append((file, node.id))
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            uses.append((file, f"{node.value.id}.{node.attr}"))
    return "\n".join(map(ast.unparse, defined[name])), uses


@cache
def _names(file: Path) -> tuple[dict[str, list[Name]], dict[str, list[ast.stmt]]]:
    """What a file imports from the package, where a module has no name; and what it defines."""
    imported: dict[str, list[Name]] = defaultdict(list)
    defined: dict[str, list[ast.stmt]] = defaultdict(list)
    for node in ast.walk(tree := ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(PACKAGE.name):
            home = _home(str(node.module))
            for alias in node.names:
                name = alias.name
                places = {f"{home}/{name}.py": "", f"{home}.py": name, f"{home}/__init__.py": name}
                found = [(Path(place), own) for place, own in places.items()]
                imported[alias.asname or name] += [each for each in found if each[0].is_file()]
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            defined[statement.name].append(statement)
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[node.id].append(statement)
    return imported, defined


def _home(module: str) -> Path:
    """A module's path without its suffix. In a clone without symlinks, each link is a file."""
    parts = module.split(".")[1:]
    is_link = bool(parts) and (PACKAGE / parts[0]).is_file()
    return (PACKAGE.parent if is_link else PACKAGE).joinpath(*parts)


def _stripped(statement: ast.stmt) -> Iterator[ast.AST]:
    """Its nodes, each rid of the text that cannot change a result."""
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.body = [s for s in node.body if not _is_docstring(s)]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "require":
            node.args = node.args[:1]
        yield node


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
