from hypothesis import given
from hypothesis import strategies as st

from spvbuild.artifact.conditions import OPERATORS, UnknownValue, Value, evaluate
from spvbuild.runtime.device.generated import define
from spvbuild.runtime.launch.tracing import ExpressionCompiler

VALUES = [Value("push", (4 * at, "i4"), name) for at, name in enumerate("abc")]
COMPARISONS = ["<", "<=", "=="]


def joined(names, parts, most=2):
    operands = st.lists(parts, min_size=2, max_size=most)
    return st.builds(lambda name, operands: (name, *operands), st.sampled_from(names), operands)


numbers = st.recursive(
    st.integers(-3, 9) | st.sampled_from(VALUES),
    lambda parts: (
        joined([name for name in OPERATORS if name != "bits"], parts)
        | st.tuples(st.just("bits"), parts)
        | joined(["+", "*", "min", "max"], parts, 3)
    ),
    max_leaves=4,
)
conditions = st.recursive(
    joined(COMPARISONS, numbers), lambda parts: joined(["and", "or"], parts, 3), max_leaves=3
)


@given(st.lists(conditions, max_size=3), st.dictionaries(st.sampled_from(VALUES), st.integers()))
def test_generated_code_agrees_with_the_reference_evaluation(conditions, known):
    def value_of(value):
        if value not in known:
            raise UnknownValue
        return known[value]

    def source_of(value):
        number = value_of(value)
        return number if value == VALUES[0] else value.name

    compiler, variables = ExpressionCompiler(), {value.name: known[value] for value in known}
    results = [str(compiler.compile(condition, source_of)) for condition in conditions]
    compute = define("", [*compiler.lines, f"return [{', '.join(results)}]"], **variables)
    assert compute() == [evaluate(condition, value_of) for condition in conditions]
