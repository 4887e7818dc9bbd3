"""What the author wrote about a class and its attributes."""

import ast
import inspect
import itertools
import textwrap


def of_class(cls: type) -> str:
    text = cls.__doc__ or ""
    # A dataclass without a docstring is given its signature as one.
    return "" if text.startswith(f"{cls.__name__}(") else inspect.cleandoc(text)


def of_attributes(cls: type) -> dict[str, str]:
    """For each attribute, the string below it, or else the `#` lines above it."""
    comments: dict[str, str] = {}
    for ancestor in reversed(cls.__mro__):
        if "__dataclass_fields__" in vars(ancestor):
            comments |= _in_source(ancestor)
    return comments


def _in_source(cls: type) -> dict[str, str]:
    try:
        source = textwrap.dedent(inspect.getsource(cls))
        body = next(node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)).body
    except (OSError, TypeError, SyntaxError):
        return {}
    lines = [line.strip() for line in source.split("\n")]
    comments = {}
    for statement, following in itertools.zip_longest(body, body[1:]):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                comments[name] = inspect.cleandoc(text)
            case ast.AnnAssign(target=ast.Name(id=name), lineno=number), _:
                above = itertools.takewhile(lambda line: line.startswith("#"), reversed(lines[: number - 1]))
                comments[name] = "\n".join(line.lstrip("#: ") for line in reversed(list(above)))
    return comments
