import pickle
import threading

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.ir import Op
from tests.support import tools
from tests.support.modules import after, body, compute_module, kernel_from
from tests.support.projects import shader

u32 = np.uint32
A = "layout(binding = 0) buffer A { uint a[]; };"
TYPES = "#extension GL_EXT_shader_explicit_arithmetic_types : require\n"


def fault_of(launcher, *arguments):
    with pytest.raises(spv.OutOfBounds) as caught:
        launcher(*arguments)
        spv.synchronize()
    return caught.value


@pytest.fixture(scope="module")
def copy(build):
    return build(shader("b[i] = a[i];", f"{A} layout(binding = 1) buffer B {{ uint b[]; }};"))


def test_the_error_names_kernel_line_array_index_and_length(copy, device):
    error = fault_of(copy[1024], np.zeros(1000, u32), np.zeros(1024, u32))
    package = copy.name.split("/")[0]
    place = f"{package}/k.comp:6 in {copy.name}"
    assert str(error) == f"a[1000] is outside its 1000 elements\n  {place}:  b[i] = a[i];"
    assert isinstance(error, IndexError) and isinstance(error, spv.Error)
    error = pickle.loads(pickle.dumps(error))
    assert vars(error) == {
        "kernel": copy.name,
        "file": f"{package}/k.comp",
        "line": 6,
        "array": "a",
        "index": 1000,
        "length": 1000,
    }


def test_a_stripped_module_reports_what_it_can():
    error = fault_of(
        kernel_from(tools.glslc(shader("a[5] = 1;"), "-O"), "normalize", "bounds")[1],
        np.zeros(2, u32),
    )
    assert str(error) == "index 5 is outside 2 elements\n  in kernel"
    assert (error.file, error.line, error.array) == (None, None, None)


EVERY_KIND = {
    "load": ("a[0] = a[3];", "", "a", 3, 2),
    "store": ("a[3] = 1;", "", "a", 3, 2),
    "atomic": ("atomicAdd(a[3], 1);", "", "a", 3, 2),
    "helper": ("set(3);", "void set(uint k) { if (k > 1) a[k] = 1; }", "a", 3, 2),
    "negative": ("a[int(a[0]) - 8] = 1;", "", "a", -1, 2),
    "shared": ("s[a[0]] = 1; barrier(); a[1] = s[0];", "shared uint s[7];", "s", 7, 7),
    "inner axis": ("s[0][a[0] - 4] = 1; barrier(); a[1] = s[1][0];", "shared uint s[2][3];", "s", 3, 3),
    "local": ("uint t[3] = {a[1], 2, 3}; a[1] = t[a[0]];", "", "t", 7, 3),
    "constant": ("a[1] = T[a[0]];", "const uint T[2] = {1, 2};", None, 7, 2),
    "component": ("uvec4 v = uvec4(a[1]); v[a[0]] = 1; a[1] = v.x;", "", "v", 7, 4),
    "component of a value": ("a[1] = (uvec2(a[1], 1) + 1)[a[0]];", "", None, 7, 2),
    "column": ("mat3 m = mat3(a[1]); a[1] = uint(m[a[0]].x);", "", "m", 7, 3),
    "specialized": ("s[a[0]] = 1; barrier(); a[1] = s[0];", "layout(constant_id = 0) const int N = 5; shared uint s[N];", "s", 7, 5),
    "loop's condition": ("uint k = 0; while (a[k] < 9) k++; a[0] = k;", "", "a", 2, 2),
    "loop's step": ("for (uint k = 0; k < 5; a[k++] = 1) {}", "", "a", 2, 2),
    "do while false": ("do { a[a[0]] = 1; } while (false);", "", "a", 7, 2),
    "out parameter": ("float whole[2]; modf(1.5, whole[a[0]]); a[1] = uint(whole[0]);", "", "whole", 7, 2),
}  # fmt: skip


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_every_kind_of_access_raises(build, kind):
    code, declarations, array, index, length = EVERY_KIND[kind]
    kernel = build(shader(code, TYPES + A + declarations, size="1"))
    error = fault_of(kernel[1], np.array([7, 0], u32))
    assert (error.index, error.length) == (index, length) and array in (None, error.array)


def test_push_constants_and_uniform_blocks_are_checked(build):
    declarations = f"""{A} layout(binding = 1) uniform U {{ uint first; uint list[2]; }} u;
        layout(push_constant) uniform P {{ uint steps[3]; }};"""
    kernel = build(shader("a[0] = steps[a[0]] + u.list[a[1]];", declarations, size="1"))
    rest = ({"first": 0, "list": [10, 20]}, [1, 2, 3])
    assert fault_of(kernel[1], np.array([3, 0], u32), *rest).array == "steps"
    assert fault_of(kernel[1], np.array([0, 2], u32), *rest).array == "u.list"
    a = np.array([2, 1], u32)
    kernel[1](a, *rest)
    assert a[0] == 23


def test_an_index_too_wide_to_report_still_raises():
    code = """%low = OpLoad %u32 %at0  %wide = OpUConvert %u64 %low  %i = OpShiftLeftLogical %u64 %wide %n
        %p = OpAccessChain %to_u32 %buffer %c0 %i  OpStore %p %c1"""
    text = "OpCapability Int64" + compute_module(
        code, "%u64 = OpTypeInt 64 0  %n = OpConstant %u32 32"
    )
    assert fault_of(kernel_from(text, "normalize", "bounds")[1], np.ones(4, u32)).index is None


def test_a_function_with_two_entry_points_raises_too(build):
    second = 'OpEntryPoint GLCompute %main "other"\nOpEntryPoint'
    text = compute_module("OpStore %at3 %c1").replace("OpEntryPoint", second)
    assert fault_of(build(text, name="k.spvasm", entry="other")[1], np.zeros(3, u32)).index == 3


def test_a_byte_index_of_200_is_element_200(build):
    a = np.full(256, 200, u32)
    build(shader("a[uint8_t(a[0])] = 1;", TYPES + A, size="1"))[1](a)
    assert a[200] == 1


@pytest.mark.parametrize("place", [np.copy, spv.to_device], ids=["host", "device"])
def test_an_empty_array_has_no_element(copy, device, place):
    assert fault_of(copy[1], place(np.zeros(0, u32)), place(np.zeros(64, u32))).length == 0


def test_lengths_go_in_a_buffer_when_push_constants_are_full(build):
    kernel = build(
        shader(
            "a[all[31]] = a.length();",
            A + "layout(push_constant) uniform P { uint all[32]; };",
            size="1",
        )
    )
    a = np.zeros(5, u32)
    kernel[1](a, [4] * 32)
    assert a[4] == 5 and fault_of(kernel[1], a, [5] * 32).length == 5


def test_nothing_outside_is_touched_and_the_device_stays_usable(copy, device):
    source, around = spv.to_device(np.ones(640, u32)), spv.zeros(640, u32)
    with pytest.raises(spv.OutOfBounds):
        copy[640](source, around[64:100])
        around.numpy()
    assert not around[:64].numpy().any() and not around[100:].numpy().any()
    copy[640](source, around)
    assert around.numpy().all()


def test_a_queued_fault_is_raised_once_at_the_next_wait(copy):
    a, short = spv.zeros(64, u32), spv.zeros(63, u32)
    for _ in range(2):
        copy[64](a, short), copy[64](a, spv.zeros(64, u32))
        with pytest.raises(spv.OutOfBounds, match=r"b\[63\]"):
            spv.synchronize()
        spv.synchronize()


def test_a_fault_goes_to_its_own_thread_or_to_who_reads_the_result(copy):
    a, short = spv.zeros(64, u32), spv.zeros(63, u32)
    launched, may_end = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (copy[64](a, short), launched.set(), may_end.wait()))
    thread.start(), launched.wait()
    try:
        copy[64](np.zeros(64, u32), np.zeros(64, u32))
        with pytest.raises(spv.OutOfBounds):
            short.numpy()
    finally:
        may_end.set(), thread.join()


def test_a_fault_that_nothing_waited_for_is_printed_at_exit(project):
    project.write({"demo/k.comp": shader("a[i] = 1;")})
    code = "import sys, spvbuild as spv; sys.stderr = sys.stdout; spv.load('demo', 'k')[1](spv.zeros(9, 'u4'))"
    assert "a[9] is outside its 9 elements" in tools.python(code, cwd=project.root)


@pytest.mark.parametrize(
    "code",
    [
        "uint k = 0; while (a[k] == 0) k++; a[0] = k;",
        "for (uint k = 0; true; k++) if (a[k] != 0) return;",
        "uint k = 0; bool found = false; do { if (a[k++] != 0) found = true; } while (!found);",
        "for (uint k = 1; k != a[10]; k += 2) a[1]++;",
        "uint k = 0; while (a[k + i / 63] == 0) { k++; barrier(); } barrier();",
    ],
)
def test_a_loop_that_runs_off_the_end_raises_and_does_not_hang(build, code):
    # Were the loop to go on, an old Mesa would cut it short, and that is another error.
    assert fault_of(build(shader(code))[64], np.zeros(10, u32)).index == 10


ENDLESS = {
    "no exit": "for (uint k = 9; k >= 0; k--) a[9 - k] = 1;",
    "a step that misses": "for (uint k = 0; k != 7; k += 2) a[k] = 1;",
    "a limit that wrapped": "for (uint k = 0; k <= a.length() - 11; k++) a[k] = 1;",
    "a limit from memory": "uint n = a[0] + 7; for (uint k = 0; k != n; k += 2) a[k] = 1;",
    "one place": "while (true) a[10] = 1;",
    "tested last": "uint k = 0; do { a[k] = 1; k += 2; } while (k != 7);",
    "outer": "for (uint k = 0; true; k += 2) for (uint j = 0; j < 2; j++) a[k + j] = 1;",
    "inner": "for (uint j = 0; j < 3; j++) for (uint k = 0; k != 7; k += 2) a[k] = j;",
    "both": "while (true) for (uint k = 0; k != 7; k += 2) a[k] = 1;",
    "with a barrier": "for (uint k = 0; true; k++) { if (i == 5) a[k] = 1; barrier(); }",
    "before a barrier": "for (uint k = 0; k != 7; k += 2) a[k] = 1; barrier(); a[0] = 2;",
    "between barriers": "while (true) { for (uint k = 0; k != 7; k += 2) a[k] = 1; barrier(); }",
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_a_loop_that_would_never_end_exits_at_its_fault(build, device, kind):
    code = ENDLESS[kind].replace("a[k] = 1", "atomicOr(a[k], 1)")
    source = shader(code, size="64" if "barrier" in code else "1")
    assert fault_of(build(source)[1], np.zeros(10, u32)).index == 10


def test_a_guard_never_skips_a_barrier(build):
    code = """s[gl_LocalInvocationID.x] = a[i]; barrier();
        for (uint d = 32; d > 0; d >>= 1) { if (i % 64 < d) s[i % 64] += s[i % 64 + d]; barrier(); }
        if (i % 64 == 0) sums[i / 64] = s[0];"""
    declarations = A + "layout(binding = 1) buffer S { uint sums[]; }; shared uint s[64];"
    sums = np.zeros(2, u32)
    build(shader(code, declarations), 'bounds = "zero"')[70](np.ones(70, u32), sums)
    assert sums.tolist() == [64, 6]
    assert fault_of(build(shader(code, declarations))[70], np.ones(70, u32), sums).index == 70


@pytest.mark.parametrize("bounds", ["raise", "zero", "off"])
@pytest.mark.parametrize("limit", ["a.length()", "a[0] * a.length()"])
def test_a_long_loop_gives_the_right_sum_or_names_the_driver(build, bounds, limit):
    code = f"uint sum = 0; for (uint k = 0; k < {limit}; k++) sum += a[k]; a[1] = sum;"
    kernel = build(shader(code, size="1"), f'bounds = "{bounds}"')
    for count in (50_000, 65_000, 65_536, 100_000):
        ones = np.ones(count, u32)
        try:
            kernel[1](ones)
        except spv.Error as error:
            assert spv.devices()[0].driver in str(error) and count > 65_000
        else:
            assert ones[1] == count


@pytest.mark.mesa
def test_other_drivers_pay_nothing_for_the_loop_limit(build, monkeypatch):
    source, device = shader("for (uint k = 0; k < a.length(); k++) a[k] = 1;"), spv.devices()[0]
    for iterations, count, is_watched in [
        (60_000, 999, False),
        (60_000, 99_999, True),
        (0, 99_999, False),
    ]:
        monkeypatch.setattr(
            device, "limits", device.limits._replace(max_loop_iterations=iterations)
        )
        assert ("watched" in build(source)[1].plan(np.zeros(count, u32)).reason) == is_watched


@pytest.mark.parametrize(
    "code",
    [
        "uint j = 0; while (true) { j += a[1]; a[0] = j; if (j >= a[2]) return; }",
        "for (uint j = 0; j < 9999999; j += a[1]) if (j == a[2]) { a[0] = j; return; } a[0] = 2;",
        "uint j = a[2] + 63; while (j >= 64) j -= a[1]; s[j] = a[2]; barrier(); a[0] = s[62 + a[1]];",
    ],
)
def test_a_cut_is_seen_however_the_loop_ends_and_crashes_nothing(build, code):
    kernel = build(shader(code, A + "shared uint s[64];", size="1"))
    for iterations in (40_000, 5_000_000):
        a = np.array([0, 1, iterations], u32)
        try:
            kernel[1](a)
        except spv.Error as error:
            assert spv.devices()[0].driver in str(error) and iterations > 65_535
        else:
            assert a[0] == iterations


def test_lanes_outside_a_narrow_workgroup_use_up_no_iterations(build):
    code = """uint c = 0, k = gl_LocalInvocationID.x;
        if (k >= n) for (uint j = 0; j != 0x10000000 * (k / n); j++) c = c * 3 + j;
        for (uint j = 0; j < 10 * n; j++) c += j;
        a[k] = c;"""
    a = np.zeros(4, u32)
    build(shader(code, A + "layout(push_constant) uniform P { uint n; };", size="4"))[4](a, 4)
    assert a.tolist() == [sum(range(40))] * 4


def barriers_after_the_passes(code):
    spirv = tools.glslc(shader(code, "#extension GL_KHR_shader_subgroup_basic : require\n" + A))
    unit = after(spirv, "normalize", "folding", "bounds")
    return [i for i in body(unit) if i.op == Op.ControlBarrier], unit


def test_a_workgroup_votes_only_where_the_source_has_its_barriers():
    barriers, _ = barriers_after_the_passes(
        "for (uint j = 0; j < a[gl_SubgroupID]; j++) { a[a[j]]++; subgroupBarrier(); }"
    )
    assert len(barriers) == 1
    barriers, unit = barriers_after_the_passes(
        "for (uint j = 0; j < a[i]; j++) if (a[0] == 1) barrier();"
    )
    assert {b.block for b in barriers} == {unit.module.functions[0].entry, barriers[-1].block}


@pytest.mark.parametrize(
    "code",
    [
        "for (uint j = 0; j < gl_NumWorkGroups.x; j++) { a[a[j]]++; barrier(); }",
        "a[a[0]]++; for (uint j = 0; j != gl_NumWorkGroups.x; j += 2) barrier();",
    ],
)
def test_a_loop_that_ends_or_cannot_fault_needs_no_vote(code):
    assert len(barriers_after_the_passes(code)[0]) == 1


def test_an_unrelated_fault_does_not_send_one_invocation_past_a_barrier(build):
    code = """if (i == 3) a[a[0]] = 1;
        uint c = 0; for (uint j = 0; j < a[1]; j++) c += a[2 + j];
        if (c == 0) return;
        barrier(); atomicAdd(a[4], 1);"""
    a = spv.to_device(np.array([99, 1, 1, 0, 0], u32))
    assert fault_of(build(shader(code))[64], a).index == 99
    assert a[4] == 64
