"""Finds what a release's Python package declared and today's no longer offers.

The release's side is read from its stubs and sources. Today's is the imported package itself.
"""

import ast
import builtins
import inspect
from inspect import Parameter

BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def declarations(body):
    """The classes, functions and variables of a module or class, by name."""
    found = {}
    for node in body:
        match node:
            case (
                ast.ClassDef(name=name)
                | ast.FunctionDef(name=name)
                | ast.Assign(targets=[ast.Name(name)])
                | ast.AnnAssign(target=ast.Name(name))
            ):
                found[name] = node
    return found


def declared_parameters(function):
    arguments = function.args
    positional = [(a, Parameter.POSITIONAL_ONLY) for a in arguments.posonlyargs]
    positional += [(a, Parameter.POSITIONAL_OR_KEYWORD) for a in arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    rows = [(*row, default) for row, default in zip(positional, defaults, strict=True)]
    rows.append((arguments.vararg, Parameter.VAR_POSITIONAL, None))
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    rows += [(argument, Parameter.KEYWORD_ONLY, default) for argument, default in keywords]
    rows.append((arguments.kwarg, Parameter.VAR_KEYWORD, None))
    return [
        Parameter(a.arg, kind, default=ast.literal_eval(default) if default else Parameter.empty)
        for a, kind, default in rows
        if a is not None
    ]


def parameter_breaks(name, function, today):
    """The ways in which a call that fitted `function` would fail or change its meaning."""
    old, new = (
        [parameter for parameter in parameters if parameter.name not in ("self", "cls")]
        for parameters in (
            declared_parameters(function),
            inspect.signature(today).parameters.values(),
        )
    )
    matched = set()
    for position, was in enumerate(old):
        if was.kind in VARIADIC:
            fitting = [p for p in new if p.kind == was.kind]
        elif was.kind in BY_POSITION:
            fitting = [p for p in new[position : position + 1] if p.kind in BY_POSITION]
        else:
            fitting = new
        if was.kind in BY_NAME:
            fitting = [p for p in fitting if p.name == was.name and p.kind in BY_NAME]
        if not fitting:
            yield f"{name}: {was.name} can no longer be passed as it was"
            continue
        matched.add(fitting[0].name)
        if was.default is not Parameter.empty and repr(fitting[0].default) != repr(was.default):
            yield f"{name}: the default of {was.name} is no longer {was.default!r}"
    for now in new:
        if now.name not in matched and now.kind not in VARIADIC and now.default is Parameter.empty:
            yield f"{name}: {now.name} is now required"


def function_breaks(name, function, today):
    if any(ast.unparse(decorator) == "property" for decorator in function.decorator_list):
        if callable(today):
            yield f"{name} is no longer a property"
    elif not callable(today):
        yield f"{name} can no longer be called"
    else:
        yield from parameter_breaks(name, function, today)


def class_breaks(name, declared, today):
    for member, node in declarations(declared.body).items():
        is_special = member.startswith("__")
        if (member.startswith("_") and not is_special) or member == "__module__":
            continue
        # What every object has, such as `__eq__`, is no stand-in for the class's own.
        owners = [owner for owner in today.__mro__[:-1] if member in vars(owner)]
        if isinstance(node, ast.AnnAssign) and any(
            member in inspect.get_annotations(owner) for owner in today.__mro__
        ):
            continue
        if not owners:
            yield f"{name}.{member} is gone"
        elif isinstance(node, ast.FunctionDef):
            found = today if member == "__new__" else getattr(today, member)
            yield from function_breaks(f"{name}.{member}", node, found)
        elif node.value is not None and getattr(today, member) != ast.literal_eval(node.value):
            yield f"{name}.{member} is no longer {ast.unparse(node.value)}"


def item_breaks(name, declared, owner):
    if not hasattr(owner, name):
        yield f"{name} is gone"
    elif isinstance(declared, ast.ClassDef):
        yield from class_breaks(name, declared, getattr(owner, name))
    elif isinstance(declared, ast.FunctionDef):
        yield from function_breaks(name, declared, getattr(owner, name))


def breaks(folder, package):
    """Each way in which `package` breaks a program written for the released one in `folder`."""
    modules = {
        path.stem: declarations(ast.parse(path.read_text()).body) for path in folder.glob("*.py*")
    }
    declared = {name: node for module in modules.values() for name, node in module.items()}
    found = []
    for name in ast.literal_eval(declared["__all__"].value):
        found += item_breaks(name, declared[name], package)
        if name not in package.__all__:
            found.append(f"{name} is not in __all__")
    # Pickles name the exceptions by this module, and programs catch them by their bases.
    for name, node in modules["_errors"].items():
        found += item_breaks(name, node, package._errors)
        today = getattr(package._errors, name, None)
        for base in map(ast.unparse, node.bases if today else []):
            if not issubclass(
                today, getattr(builtins, base, None) or getattr(package._errors, base)
            ):
                found.append(f"{name} is no longer a {base}")
    return found
