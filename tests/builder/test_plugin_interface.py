"""Passes that add parameters, report at run time and derive kernels, on shaders and Python."""

import inspect
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, Array2D, f32, f64, ir
from spvbuild.analysis.memory import binding_of, root_of
from spvbuild.ir import Decoration, Op
from spvbuild.plugin import Pass, Value, hookimpl
from spvbuild.testing import build
from spvbuild.transform.push_constants import push_words
from spvbuild.transform.storage_buffers import add_word_buffer, atomic_scope
from tests.support import tools
from tests.support.pages import examples

NAN_CHECK = tools.ROOT / "examples/nan_check"
SHADER = """#version 450
layout(local_size_x = 4) in;
layout(binding = 1) buffer A { float a[]; };
layout(push_constant) uniform P { float k; };
void main() {
    a[gl_GlobalInvocationID.x] *= k;
}
"""


@spv.kernel
def scale(a: Array[f32], k: f32) -> None:
    a[spv.global_id.x] *= k


@spv.kernel
def scale_rows(a: Array2D[f32], k: f32) -> None:
    assert k != 0, "k is zero"
    a[spv.global_id.x // 2, spv.global_id.x % 2] = k * (spv.global_id.x + 1)


V = spv.Vec4[f32]


@spv.kernel
def spilled(a: Array[f32], k: V, b: V, c: V, d: V, e: V, f: V, g: V, h: V) -> None:
    a[spv.global_id.x] = k.x * (spv.global_id.x + 1) + b.x + c.x + d.x + e.x + f.x + g.x + h.w


def plugin(run, **order):
    return SimpleNamespace(spvbuild_passes=hookimpl(lambda: [Pass("p", run, **order)]))


def stores(unit):
    found = (each for each in unit.module.functions[0].instructions() if each.op == Op.Store)
    return [each for each in found if binding_of(root_of(each.operands[0]))]


def add_offset_and_count(unit):
    edit, word = unit.edit, unit.edit.int_type()
    offset = unit.add_scalar("offset", edit.float_type())
    counts, at = unit.add_buffer("counts", word), unit.add_scalar("at", word)
    for store in stores(unit):
        pointer, value = store.operands[:2]
        edit.set_operands(store, [pointer, edit.insert(store, Op.FAdd, value.type, value, offset)])
        operands = atomic_scope(edit), edit.constant(word, 0), edit.constant(word, 1)
        edit.insert(store, Op.AtomicIAdd, word, unit.element(counts, at, store), *operands)


@spv.kernel
def fill(a: Array[f32], k: f32) -> None:
    a[spv.global_id.x] = k * (spv.global_id.x + 1)


@pytest.mark.parametrize(
    ("program", "shape", "others"),
    [
        (SHADER, 4, [2.0]),
        (fill, 4, [2.0]),
        (scale_rows, (2, 2), [2.0]),
        (spilled, 4, [(2, 2, 2, 2), *[(0, 0, 0, 0)] * 7]),
    ],
    ids=["shader", "python", "with shapes and a log", "spilled"],
)
def test_added_parameters_go_by_name_and_are_checked(program, shape, others):
    kernel = build(program, plugin(add_offset_and_count))
    a, counts = np.float32([1, 2, 3, 4]).reshape(shape), np.zeros(2, np.uint32)
    on_device = spv.to_device(a), spv.to_device(counts)
    kernel[4](a, *others, counts=counts, offset=0.5, at=1)
    assert a.ravel().tolist() == [2.5, 4.5, 6.5, 8.5] and counts.tolist() == [0, 4]
    for _ in range(2):
        kernel[4](on_device[0], *others, at=0, offset=0.5, counts=on_device[1])
    assert np.asarray(on_device[1]).tolist() == [8, 0]
    added = list(inspect.signature(kernel[4]).parameters.values())[-3:]
    assert {each.kind for each in added} == {inspect.Parameter.KEYWORD_ONLY}
    with pytest.raises(spv.OutOfBounds, match=r"counts\[2\]"):
        kernel[4](a, *others, counts=counts, offset=0.5, at=2)
    with pytest.raises(TypeError, match="is missing 'counts'"):
        kernel[4](a, *others, offset=0.5, at=2)


@pytest.mark.parametrize("program", [SHADER, fill], ids=["shader", "python"])
@pytest.mark.parametrize("stage", ["optimize", "legalize"])
def test_implicit_buffers_hold_constants_and_launch_values(program, stage):
    def store_sum(unit):
        edit, word = unit.edit, unit.edit.int_type()
        table = unit.add_implicit_buffer("table", [5, 70])
        sizes = unit.add_implicit_buffer("sizes", [0, Value("groups", (1,), "groups.y")])
        for store in stores(unit):
            pointers = [unit.element(b, edit.constant(word, 1), store) for b in (table, sizes)]
            loads = [edit.insert(store, Op.Load, word, pointer) for pointer in pointers]
            total = edit.insert(store, Op.IAdd, word, *loads)
            value = edit.insert(store, Op.ConvertUToF, edit.float_type(), total)
            edit.set_operands(store, [store.operands[0], value])

    a = np.zeros(4, np.float32)
    build(program, plugin(store_sum, stage=stage, before=["tiling"]))[4](a, 1.0)
    assert a.tolist() == [71] * 4


@pytest.mark.parametrize("program", [SHADER, scale_rows], ids=["shader", "python"])
def test_a_pass_prints_and_raises_at_the_line(program, capfd):
    def watch(unit):
        edit = unit.edit
        for store in stores(unit):
            value = store.operands[1]
            unit.print("stored ", value, at=store)
            zero = edit.zero(value.type)
            is_negative = edit.insert(store, Op.FOrdLessThan, edit.bool_type(), value, zero)
            unit.report_error(value, " is negative", at=store, when=is_negative)

    launch, a = build(program, plugin(watch))[4], np.float32([[1, 2], [3, 4]])
    launch(a.copy(), 0.5)
    assert capfd.readouterr().out == "stored 0.5\nstored 1.0\nstored 1.5\nstored 2.0\n"
    with pytest.raises(AssertionError, match=r"-3.0 is negative, in invocation \(0, 0, 0\)") as e:
        launch(a, -3.0)
    first = 6 if program is SHADER else scale_rows.__wrapped__.__code__.co_firstlineno + 3
    assert e.value.line == first


def negate(unit):
    second, _ = unit.derive("negated")
    second.metadata["of"] = ("a", 1.5, Value("grid", (0,), "grid.x"))
    offset = second.add_scalar("offset", second.edit.float_type())
    for store in stores(second):
        pointer, value = store.operands[:2]
        negated = second.edit.insert(store, Op.FSub, value.type, offset, value)
        second.edit.set_operands(store, [pointer, negated])


@pytest.mark.parametrize("program", [SHADER, fill], ids=["shader", "python"])
def test_a_derived_kernel_goes_through_the_remaining_passes(program):
    kernel = build(program, plugin(negate))
    second, a, b = kernel.derived("negated"), np.float32([1, 2, 3, 4]), np.float32([1, 2, 3, 4])
    kernel[4](a, 2.0), second[4](b, 2.0, offset=1.0)
    assert a.tolist() == [2, 4, 6, 8] and b.tolist() == [-1, -3, -5, -7]
    assert second.metadata == {"of": ("a", 1.5, ("grid", (0,), "grid.x"))} and not kernel.metadata
    assert len(second[4].schedules(b, 2.0, offset=1.0)) > 1
    with pytest.raises(spv.OutOfBounds):
        second[8](b, 2.0, offset=1.0)
    with pytest.raises(spv.Error, match="no derived kernel 'negate'; did you mean 'negated'"):
        kernel.derived("negate")


@pytest.mark.parametrize("program", [SHADER, scale], ids=["shader", "python"])
def test_a_derived_module_has_the_parameters_that_it_declares(program):
    spirv = tools.glslc(
        "#version 450\nlayout(binding = 0) buffer B { uint b[]; };\n"
        "uint twice(uint x) { return 2 * x; }\n"
        "void main() { b[gl_GlobalInvocationID.x] = twice(gl_GlobalInvocationID.x); }"
    )
    second = build(program, plugin(lambda u: u.derive("own", ir.read(spirv)))).derived("own")
    second[3](b=(b := np.zeros(3, np.uint32)))
    assert b.tolist() == [0, 2, 4]
    with pytest.raises(spv.OutOfBounds):
        second[4](b)


def move_binding(unit):
    unit.edit.decorate(root_of(stores(unit)[0].operands[0]), Decoration.Binding, 7)


def resize(unit):
    unit.edit.set_operands(mode := unit.module.execution_modes[0], [*mode.operands[:2], 8, 1, 1])


def add_to_one_module(unit):
    alternative, _ = unit.add_alternative(Value("split", (), "split"))
    alternative.add_buffer("b", alternative.edit.int_type())


@pytest.mark.parametrize(
    ("run", "stage", "message"),
    [
        (lambda u: add_word_buffer("n", u.edit), "optimize", "added a resource 'n' at set 0, bind"),
        (lambda u: add_word_buffer("n", u.edit), "legalize", "added a resource 'n'"),
        (lambda u: add_word_buffer("n", u.derive("d")[0].edit), "optimize", "added a resource"),
        (lambda u: push_words(1, u.edit), "optimize", "added a push constant at offset 16"),
        (move_binding, "optimize", "added a resource 'a' at set 0, binding 7"),
        (resize, "optimize", "changed the workgroup's size"),
        (add_to_one_module, "optimize", "gave the kernel's modules different parameters"),
        (lambda u: u.add_buffer("k", u.edit.int_type()), "optimize", "failed: .* a parameter 'k'"),
        (lambda u: u.add_buffer("b", u.edit.int_type()), "legalize", 'failed: .* "optimize"'),
        (lambda u: u.print(1, at=stores(u)[0]), "optimize", "failed: a report shows strings"),
    ],
)
def test_an_undeclared_or_impossible_change_names_the_pass(run, stage, message):
    with pytest.raises(spv.Error, match=f"the pass 'p' {message}"):
        build(fill, plugin(run, stage=stage))


@pytest.mark.parametrize("built_into", ["a wheel", "a script"])
def test_users_get_added_parameters_and_derived_kernels(project, tmp_path, built_into):
    counter = examples("plugins.md", "python", "## Parameters")[0]
    checked = examples("plugins.md", "python", "## A second kernel")[0]
    module = "import spvbuild as spv\nfrom spvbuild import Array, f32\n" + inspect.getsource(
        fill.__wrapped__
    )
    use = """
import pickle, numpy as np
a, stores = np.zeros(4, np.float32), np.zeros(1, np.uint32)
for kernel in kernels:
    kernel[4](a, 2.0, stores=stores)
    traced = pickle.loads(pickle.dumps(kernel.derived("traced")))
    traced[1](a, 3.0, stores=stores)
    assert traced.metadata == {"stores": 1}
print(stores[0])
"""
    project.write({"counter.py": counter, "trace.py": checked})
    if built_into == "a script":
        plugins = '__spvbuild_plugins__ = ["project/counter.py", "project/trace.py"]\n'
        (tmp_path / "s.py").write_text(f"{plugins}{module}kernels = [fill]{use}")
        assert tools.python("import s", cwd=tmp_path) == "stores 3.0\n5"
        return
    project.configure('plugins = ["counter.py", "trace.py"]')
    project.write({"demo/m.py": module, "demo/k.comp": SHADER.replace("x = 4", "x = 1")})
    wheel = project.hook("build_wheel", tmp_path / "dist")
    start = f"import sys; sys.path.insert(0, {str(wheel)!r}); import spvbuild, demo.m\n"
    start += "kernels = [demo.m.fill, spvbuild.load('demo', 'k')]"
    assert tools.python(start + use, cwd=tmp_path) == "stores 3.0\nstores 18.0\n10"


@pytest.fixture(scope="module")
def nan_check():
    return SimpleNamespace(**runpy.run_path(str(NAN_CHECK / "nan_check.py")))


@spv.kernel
def logarithms(a: Array[f64], k: f32) -> None:
    x = a[spv.global_id.x]
    y = x * k
    a[spv.global_id.x] = np.log(y) + np.exp(-y)


@pytest.mark.parametrize("extra_lines", [0, 60], ids=["few checks", "one shared append"])
def test_the_nan_example_finds_the_line_in_a_shader(nan_check, extra_lines):
    body = "vec2 v = vec2(a[gl_GlobalInvocationID.x], 1) * k;\n" + "v *= k;" * extra_lines
    body += (
        "\nfor (int n = 0; n < int(k); n++) v = v.x * (v - 1);\na[gl_GlobalInvocationID.x] = v.x;"
    )
    launch = build(SHADER.replace("a[gl_GlobalInvocationID.x] *= k;", body), nan_check)[4]
    launch(a := np.float32([1, 2, 3, np.nan]), 1.0)
    np.testing.assert_array_equal(a, [0, 2, 6, np.nan])
    with pytest.raises(spv.Error, match=r"a NaN is made from .*inf.*\(2, 0, 0\)") as raised:
        launch(np.float32([1, 2, np.inf, 4]), 1.0)
    assert (raised.value.file, raised.value.line) == ("shader.comp", 8)


def test_the_nan_example_finds_the_line_in_a_python_kernel(nan_check):
    launch, a = build(logarithms, nan_check)[3], np.float64([1, np.inf, np.nan])
    launch(a, 2.0)
    np.testing.assert_allclose(a, [np.log(2) + np.exp(-2), np.inf, np.nan])
    first = logarithms.__wrapped__.__code__.co_firstlineno
    for k, line in [(0.0, 3), (-1.0, 4)]:
        with pytest.raises(spv.Error, match="a NaN is made from") as raised:
            launch(np.float64([1, 2, np.inf]), k)
        assert raised.value.line == first + line


def test_the_nan_example_prints_what_the_page_shows():
    shown = examples("plugins.md", "text", "## Reporting at run time")[0]
    assert tools.run(sys.executable, NAN_CHECK / "demo.py").decode() == shown
