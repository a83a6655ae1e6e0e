"""Write docs/api.md from the package's signatures, docstrings and comments on fields.

python docs/make_api.py
"""

import ast
import doctest
import importlib
import inspect
import re
import textwrap
from pathlib import Path

import flavtag

PAGE = Path(__file__).with_name("api.md")
MODULES = (
    *("flavtag", "flavtag.io", "flavtag.vertexing", "flavtag.jets", "flavtag.truth"),
    *("flavtag.tagging", "flavtag.tagging.papers", "flavtag.calibration"),
    *("flavtag.calibration.toys", "flavtag.simulation", "flavtag.plot", "flavtag.widgets"),
    *("flavtag.processor", "flavtag.errors"),
)
_CHOSEN = {"flavtag.truth": ["jet_flavors"]}  # the rest of it serves the readers
_INTERNAL = {"run", "metric", "require", "to_json", "from_json"}  # methods that only flavtag calls
_HEAD = """# API reference

<!-- fmt:off -->

Every public name, by module. `python docs/make_api.py` writes this page from the docstrings. Units
are mm, GeV, rad and tesla, and the [data model](data-model.md) has the arrays' fields. A heading
with no module is a type that you get from the entry above it, and need not import.

Settings are frozen dataclasses that take keywords. `settings.updated({...})` gives a copy with the
values of a nested mapping, and `settings.to_dict()` gives all values.
"""


def public_names(module_name):
    """A module's `__all__`, or else the functions and classes that it defines."""
    module = importlib.import_module(module_name)
    own = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module_name
    ]
    return sorted(_CHOSEN.get(module_name) or getattr(module, "__all__", own), key=str.lower)


def _definition(thing):
    """Its syntax tree, and the lines of its source."""
    source = textwrap.dedent(inspect.getsource(thing))
    return ast.parse(source).body[0], source.splitlines()


def _prose(docstring):
    """Examples become plain code, since they rely on their module's names."""
    text = ""
    for part in doctest.DocTestParser().parse(docstring or ""):
        if isinstance(part, str):
            text += part
        else:
            text += f"```python\n{part.source}{textwrap.indent(part.want, '# ')}```\n"
    return text.replace("```\n```python\n", "").strip()


def _signature(name, node, typed=True):
    """One line if that fits, or else one for each argument."""
    arguments, parts = node.args, []
    if arguments.args and arguments.args[0].arg in ("self", "cls"):
        del arguments.args[0]
    padding = [None] * (len(arguments.args) - len(arguments.defaults))
    starred = [(arguments.vararg, "*", None)] * bool(arguments.vararg or arguments.kwonlyargs)
    for argument, stars, default in (
        *((a, "", d) for a, d in zip(arguments.args, padding + arguments.defaults, strict=True)),
        *starred,
        *((a, "", d) for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)),
        *[(arguments.kwarg, "**", None)] * bool(arguments.kwarg),
    ):
        text = stars + ("" if not argument else ast.unparse(argument) if typed else argument.arg)
        parts.append(text + ((" = " if typed else "=") + ast.unparse(default) if default else ""))
    result = ast.unparse(node.returns) if typed and node.returns and node.name != "__init__" else ""
    ending = f") -> {result}" if result else ")"
    line = f"{name}({', '.join(parts)}{ending}"
    if len(line) <= 100 or not typed:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), ending])


def _field(node, lines):
    """A row of a class's table, with the comment at the end of the field's line."""
    target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
    kind = ast.unparse(node.annotation) if isinstance(node, ast.AnnAssign) else ""
    if not isinstance(target, ast.Name) or target.id.startswith("_") or "ClassVar" in kind:
        return None
    value = ast.unparse(node.value) if node.value else ""
    value = re.sub(r"dataclasses.field\(default_factory=(.*)\)", r"\1()", value)
    value = "" if value.startswith("dataclasses.field") else value
    cells = [f"`{cell}`" if cell else "" for cell in (target.id, kind, value)]
    cells.append(lines[node.end_lineno - 1].partition("  # ")[2])
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _method(owner, node):
    is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
    shown = node.name if is_property else _signature(node.name, node, typed=False)
    text = " ".join(_prose(inspect.getdoc(getattr(owner, node.name))).split("```")[0].split())
    return f"- `{shown}`" + (f": {text}" if text else "")


def _class_parts(cls):
    """Its fields and methods, with those of its bases in flavtag."""
    call, fields, methods, annotations = [], [], {}, []
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("flavtag") or base.__name__ == "Settings":
            continue
        tree, lines = _definition(base)
        for node in tree.body:
            if isinstance(node, ast.AnnAssign | ast.Assign) and (row := _field(node, lines)):
                fields.append(row)
                annotations.append((base, getattr(node, "annotation", None)))
            elif isinstance(node, ast.FunctionDef) and node.name == "__init__":
                call = [f"```python\n{_signature(cls.__name__, node)}\n```"]
            elif isinstance(node, ast.FunctionDef) and node.name[0] != "_":
                methods[node.name] = _method(cls, node)
    table = ["| Field | Type | Default or value | Note |", "|---|---|---|---|", *fields]
    listed = [line for name, line in methods.items() if name not in _INTERNAL]
    prose = _prose(ast.get_docstring(_definition(cls)[0]))
    return [*call, prose, "\n".join(table) if fields else "", "\n".join(listed)], annotations


def _entries(title, thing, seen):
    """Its entry, and those of the types that it gives which have none of their own."""
    annotations = []
    if inspect.isclass(thing):
        parts, annotations = _class_parts(thing)
    elif inspect.isfunction(thing):
        node = _definition(thing)[0]
        parts = [
            f"```python\n{_signature(thing.__name__, node)}\n```",
            _prose(inspect.getdoc(thing)),
        ]
        annotations = [(thing, node.returns)]
    elif thing is flavtag.behavior:
        parts = ["The behaviours of flavtag's records, for `ak.from_parquet(..., behavior=)`."]
    elif isinstance(thing, dict):
        parts = ["A dict with the keys " + ", ".join(f"`{key}`" for key in thing) + "."]
    else:
        parts = [f"`{thing!r}`"]
    yield "\n\n".join(filter(None, [f"### {title}", *parts]))
    for owner, annotation in annotations:
        for name in re.findall(r"\w+", ast.unparse(annotation) if annotation else ""):
            kind = getattr(inspect.getmodule(owner), name, None)
            if inspect.isclass(kind) and kind.__module__[:7] == "flavtag" and id(kind) not in seen:
                seen.add(id(kind))
                yield from _entries(name, kind, seen)


def page():
    homes = {}  # a name that several modules offer is shown under the first
    for module in MODULES:
        for name in public_names(module):
            if not inspect.ismodule(thing := getattr(importlib.import_module(module), name)):
                homes.setdefault(id(thing), (module, name, thing))
    seen, index, body = set(homes), ["| Module | Names |", "|---|---|"], []
    for module in MODULES:
        own = [(name, thing) for home, name, thing in homes.values() if home == module]
        anchor = module.replace(".", "")
        links = ", ".join(f"[{name}](#{anchor}{name.lower()})" for name, _ in own)
        index.append(f"| [{module}](#{anchor}) | {links} |")
        body += [f"## {module}", _prose(inspect.getdoc(importlib.import_module(module)))]
        for name, thing in own:
            body += _entries(f"{module}.{name}", thing, seen)
    return "\n\n".join([_HEAD.strip(), "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
