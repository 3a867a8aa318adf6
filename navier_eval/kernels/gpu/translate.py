"""Straight-line Python as CUDA. Only syntax that means the same in both is let through: `**`, `/` and `max` do not."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable, Collection
from typing import Any

OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.BitAnd: "&"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
INFINITY = "__longlong_as_double(0x7ff0000000000000LL)"  # NVRTC has no <math.h>


def translate(*functions: Callable[..., Any]) -> str:
    """Device functions of doubles, each of which may call those before it. A tuple becomes a `Doubles<length>`."""
    names = [function.__name__ for function in functions]
    return "\n".join(_Function(function, names[:place]).source() for place, function in enumerate(functions))


class _Function:
    def __init__(self, function: Callable[..., Any], callable_: Collection[str]) -> None:
        (tree,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        assert isinstance(tree, ast.FunctionDef)
        self._tree, self._callable = tree, callable_
        self._names = [argument.arg for argument in tree.args.args]

    def source(self) -> str:
        parameters = ", ".join(f"double {name}" for name in self._names)
        statements = self._tree.body[1:] if ast.get_docstring(self._tree) else self._tree.body
        body = "".join(f"    {self._statement(each)};\n" for each in statements)
        return f"__device__ __forceinline__ auto {self._tree.name}({parameters}) {{\n{body}}}\n"

    def _statement(self, node: ast.stmt) -> str:
        match node:
            case ast.Assign([ast.Name(name)], value) if name not in self._names:
                line = f"const auto {name} = {self._value(value)}"
                self._names.append(name)
                return line
            case ast.Return(ast.Tuple(values)):
                return f"return Doubles<{len(values)}>{{{{{', '.join(map(self._value, values))}}}}}"
            case ast.Return(ast.expr() as value):
                return f"return {self._value(value)}"
        raise self._refusal(node)

    def _value(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(float(number)):
                return repr(number)
            case ast.Name(name) if name in self._names:
                return name
            case ast.Name("inf"):
                return INFINITY
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                if symbol := OPERATORS.get(type(operator)):
                    return f"({self._value(left)} {symbol} {self._value(right)})"
            case ast.Call(ast.Name("abs"), [value], []):
                return f"fabs({self._value(value)})"
            case ast.Call(ast.Name("where"), [condition, chosen, otherwise], []):
                return f"({self._value(condition)} ? {self._value(chosen)} : {self._value(otherwise)})"
            case ast.Call(ast.Name(name), arguments, []) if name in self._callable:
                return f"{name}({', '.join(map(self._value, arguments))})"
        raise self._refusal(node)

    def _refusal(self, node: ast.AST) -> NotImplementedError:
        return NotImplementedError(f"{self._tree.name}: `{ast.unparse(node)}` has no CUDA translation")
