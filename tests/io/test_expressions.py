"""Every operation of the format comes back as the same SymPy tree."""

import json

import sympy

from symmotbf.algebra.variables import Label
from symmotbf.io import json_expressions
from symmotbf.io.json_expressions import read_expression, write_expression

x, n = sympy.Symbol("x"), sympy.Symbol("cost ($)", integer=True, zero=False)
OF_ONE = (
    "exp log Abs sign floor ceiling Heaviside sin cos tan asin acos atan sinh cosh tanh erf erfc"
)
OF_TWO = "Add Mul Pow Min Max Mod KroneckerDelta binomial Eq Ne Lt Le Gt Ge"
EXPRESSIONS = [
    *(getattr(sympy, name)(x) for name in [*OF_ONE.split(), "factorial", "gamma"]),
    *(getattr(sympy, name)(x, n) for name in OF_TWO.split()),
    *(join(x < 1, n > 2) for join in (sympy.And, sympy.Or, sympy.Xor)),
    ~((x < 1) & (n > 2)),
    sympy.ITE(x < 1, n > 2, n < 0),
    sympy.Piecewise((0.1, sympy.Eq(x, Label("a b"))), (sympy.Rational(1, 3), True)),
    sympy.Contains(x, sympy.Interval.Lopen(1, sympy.oo) | sympy.FiniteSet(-1, 0)),
    sympy.E + sympy.pi + sympy.EulerGamma + sympy.GoldenRatio,
    sympy.Interval(0, 1),
    sympy.Float("1e-400", 17),
]


def test_every_operation_comes_back():
    texts = [json.dumps(write_expression(expr)) for expr in EXPRESSIONS]
    assert [read_expression(json.loads(text)) for text in texts] == EXPRESSIONS
    unused = [name for name in json_expressions._NAMES.values() if f'["{name}"' not in str(texts)]
    assert not unused
