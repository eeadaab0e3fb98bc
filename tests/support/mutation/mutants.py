"""Makes the mutants of a module, and puts one in the place of the loaded code.

No file is changed and nothing is imported again, so a mutant costs a fork and no more. The usual tools start
the tests afresh for each, or copy the tree, which takes seconds where this takes hundredths.
"""

import ast
import copy
import inspect
import re
from collections import Counter
from dataclasses import dataclass
from types import CodeType, ModuleType

_OPPOSITES = {
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
    ast.Eq: ast.NotEq,
    ast.Is: ast.IsNot,
    ast.In: ast.NotIn,
    ast.Add: ast.Sub,
    ast.Mult: ast.Div,
    "min": "max",
    "any": "all",
}
_BOUNDARIES = {ast.Lt: ast.LtE, ast.Gt: ast.GtE}
for _pairs in (_OPPOSITES, _BOUNDARIES):
    _pairs.update({second: first for first, second in _pairs.items()})
# A nanosecond, or the last bit of a distance, either way makes no difference that could matter.
_CONTINUOUS = re.compile(r"_ns\b|_NS\b|_s\b|dist(ance)?\(|_EDGE|longest_step")


@dataclass
class Mutant:
    module: ModuleType
    name: str  # it holds no line number, so it outlasts edits elsewhere
    scope: str  # a function's qualified name, or a constant's
    line: int | None  # of the function's statement that holds the change
    definition: ast.stmt  # the whole function or assignment, as changed

    def install(self):
        namespace = vars(self.module)
        if isinstance(self.definition, ast.Assign):
            return exec(ast.unparse(self.definition), namespace)
        owner, _, name = self.scope.rpartition(".")
        function = vars(namespace[owner])[name] if owner else namespace[name]
        function = inspect.unwrap(getattr(function, "fget", function))
        if function.__code__.co_freevars:  # it must still close over its class, even with no super() left
            self.definition.body += ast.parse("__class__").body
        tree = ast.parse("class Owner: pass")
        tree.body[0].body = [self.definition]
        code = compile(ast.fix_missing_locations(tree), self.module.__file__, "exec")
        function.__code__ = _inner_code(_inner_code(code, "Owner"), name)
        return None


def mutants_of(module, scopes=None):
    """Of its functions and its numeric constants: all, or those whose names match the pattern `scopes`."""
    names = Counter()
    for scope, definition in _definitions(ast.parse(inspect.getsource(module))):
        if scopes and not re.fullmatch(scopes, scope):
            continue
        for node, statement in _nodes(definition):
            for changed in _changes(node):
                name = f"{scope}: {_text(node)} -> {_text(changed)}"
                if isinstance(node, ast.Constant | ast.Name) and statement is not definition:
                    name += f", in {_text(statement)}"
                names[name] += 1
                if names[name] > 1:
                    name += f" ({names[name]})"
                line = None if isinstance(definition, ast.Assign) else statement.lineno
                yield Mutant(module, name, scope, line, copy.deepcopy(definition, {id(node): changed}))


def _definitions(tree):
    functions = ast.FunctionDef | ast.AsyncFunctionDef
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            yield from (
                (f"{node.name}.{each.name}", each) for each in node.body if isinstance(each, functions)
            )
        elif isinstance(node, functions):
            yield node.name, node
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper():
            yield ast.unparse(node.targets[0]), node


def _nodes(node, statement=None):
    """Each with the statement that it is in. Signatures and annotations are passed over."""
    statement = node if isinstance(node, ast.stmt) else statement
    yield node, statement
    for field, value in ast.iter_fields(node):
        if field not in ("annotation", "returns", "decorator_list") and not isinstance(value, ast.arguments):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _nodes(child, statement)


def _changes(node):
    match node:
        case ast.Compare():
            tables = [_OPPOSITES] if _CONTINUOUS.search(ast.unparse(node)) else [_OPPOSITES, _BOUNDARIES]
            for index, operator in enumerate(node.ops):
                for table in tables:
                    if type(operator) in table:
                        operators = [*node.ops[:index], table[type(operator)](), *node.ops[index + 1 :]]
                        yield ast.Compare(node.left, operators, node.comparators)
        case ast.BoolOp():
            for index in range(len(node.values)):
                rest = node.values[:index] + node.values[index + 1 :]
                yield ast.BoolOp(node.op, rest) if len(rest) > 1 else rest[0]
        case ast.UnaryOp(op=ast.Not()):
            yield node.operand
        case ast.BinOp() if type(node.op) in _OPPOSITES:
            yield ast.BinOp(node.left, _OPPOSITES[type(node.op)](), node.right)
        case ast.Name() if node.id in _OPPOSITES:
            yield ast.Name(_OPPOSITES[node.id], ast.Load())
        case ast.Constant(value=bool()):
            yield ast.Constant(not node.value)
        case ast.Constant(value=int() | float()):
            yield ast.Constant(2 * node.value or 1)
        case ast.Expr(value=ast.Call() | ast.Await()) | ast.AugAssign() | ast.Raise() | ast.Delete():
            yield ast.Pass()
        case ast.Assign(targets=[ast.Attribute() | ast.Tuple(elts=[ast.Attribute(), *_])]):
            yield ast.Pass()


def _text(node):
    return ast.unparse(node).partition("\n")[0]


def _inner_code(code, name):
    return next(each for each in code.co_consts if isinstance(each, CodeType) and each.co_name == name)
