"""Which kernels get which schedules, and which one a launch runs."""

import pickle

import numpy as np
import pytest

import spvbuild as spv
from benchmarks.plain import cases
from spvbuild import Array, i32
from spvbuild.cli import main
from tests.plugins.tiling.support import (
    GUARD,
    LOOP,
    OTHER_PASSES,
    PASSES,
    STORE,
    kind_of,
    scheduled,
    shader,
)
from tests.support import tools
from tests.support.modules import after, kernel_from
from tests.support.pages import example

SUM = f"{GUARD} {LOOP} total += a[y * n + k] * b[k * w + x];"
PRODUCT = shader(SUM + STORE)
UNSCHEDULABLE = {
    "it uses OpControlBarrier": shader(f"barrier(); {SUM} {STORE}"),
    "it uses OpGroupNonUniformIAdd": shader(f"{SUM} c[y * w + x] = subgroupAdd(total);").replace(
        "450", "450\n#extension GL_KHR_shader_subgroup_arithmetic : require", 1
    ),
    "it has an array of resources": shader(
        f"{SUM} total += d[1].e; {STORE}", "layout(binding = 3) buffer D { int e; } d[2];"
    ),
    "it has the execution mode DerivativeGroupQuadsKHR": shader(
        SUM + STORE, "layout(derivative_group_quadsNV) in;"
    ).replace("450", "450\n#extension GL_NV_compute_shader_derivatives : require", 1),
    "it has more than 32 loops": shader(f"{LOOP} total += a[k];" * 33 + STORE),
    "some of its code runs under more than 24 conditions": shader(
        "if (a[++total] > x) return;" * 25 + STORE
    ),
    "it uses shared memory": shader(f"{SUM} s = total; {STORE}", "shared int s;"),
    "it reads LocalInvocationIndex": shader(f"{SUM} c[gl_LocalInvocationIndex] = total;"),
    "its invocations communicate through memory": PRODUCT.replace("buffer A", "coherent buffer A"),
    "one of its loops may wait for another invocation": shader("while (atomicOr(a[0], 0) == 0) {}"),
    "its push constants have no room for the schedule's own": PRODUCT.replace(
        "h, n;", "h, n, spare[29];"
    ),
}


def said(source, **options):
    unit = after(tools.glslc(source), *PASSES, **options)
    return [remark.text for remark in unit.remarks if remark.author == "tiling"]


def arguments(w, h, n):
    return [*(np.ones(size, np.int32) for size in (h * n, n * w, h * w)), w, h, n]


@pytest.fixture
def product(monkeypatch):
    monkeypatch.delenv("SPVBUILD_TILING", raising=False)
    monkeypatch.setattr("spvbuild.machine.cores", lambda: 2)
    return scheduled(PRODUCT)


@pytest.mark.parametrize("why", UNSCHEDULABLE)
def test_a_kernel_without_schedules_says_why(why):
    assert said(UNSCHEDULABLE[why]) == [f"no schedules, because {why}"]


@pytest.mark.parametrize(
    "body",
    [
        f"{LOOP} {{ int i = x + k; {'i = i * 3 + k;' * 280} total += a[i & 7] * b[k]; }} {STORE}",
        f"{LOOP} {{ int i = x; {'i = i * 3 + y;' * 280} c[i & 7] += b[k]; }}",
        f"ivec2 p = ivec2(x, y); {'p = p * p + n;' * 280} {LOOP} total += b[k]; c[p.x & 7] = total;",
    ],
    ids=["window", "output", "vector"],
)
def test_a_very_long_index_builds(body):
    assert scheduled(shader(body), bounds="off")[8, 8].schedules(*arguments(8, 8, 8))[1:]


@pytest.mark.parametrize("bounds", ["raise", "zero", "off"])
def test_the_fallback_does_not_change(bounds):
    plain = kernel_from(tools.glslc(PRODUCT), *OTHER_PASSES, bounds=bounds)
    kernel = scheduled(PRODUCT, bounds=bounds)
    assert kernel.spirv == plain.spirv
    assert plain[300, 70].schedules(*arguments(300, 70, 9)) == ["plain"]
    assert "tile-64" in kernel[300, 70].schedules(*arguments(300, 70, 9))


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("saxpy", "stream-4"),
        ("bytes", "vectors-4"),
        ("stencil", "stream-4"),
        ("transpose", "transpose"),
        ("histogram", "atomics-64"),
        ("sum", "atomics-64"),
        ("softmax", "rows-in-registers"),
        ("matmul", "tile-128"),
        ("matmul_f16", "matrices-128"),
        ("convolution", "window-8"),
        ("n_body", "staged-128"),
        ("mandelbrot", "stream-1"),
    ],
)
def test_the_schedule_that_a_gpu_starts_with(name, first, simulator):
    sizes = cases.Sizes(stream=1 << 23, square=1024, product=2048, bodies=1 << 16, row=1024)
    grid, given = cases.arguments(name, sizes)
    assert cases.our_kernel(name, len(grid))[grid].schedules(*given)[0] == first


@pytest.mark.parametrize(
    ("w", "h", "first"), [(4096, 4096, "tile-128"), (384, 4096, "tile-64"), (4096, 64, "tile-32")]
)
def test_the_shape_chooses_the_tile(product, w, h, first):
    assert product[w, h].schedules(*arguments(w, h, 64))[0] == first


@pytest.mark.parametrize(("reach", "kind"), [(1, "stream"), (100, "rows")])
def test_a_subgroup_takes_a_row_only_if_that_is_long(reach, kind, simulator):
    @spv.kernel
    def band_sums(a: spv.Array2D[i32], out: Array[i32], reach: int) -> None:
        y = spv.global_id.x
        out[y] = a[y, max(y - reach, 0) : y + reach + 1].sum()

    given = np.zeros((4096, 4096), i32), np.zeros(4096, i32), reach
    assert kind_of(band_sums[4096].schedules(*given)[0]) == kind


def test_an_assertion_about_the_launch_does_not_stop_schedules():
    @spv.kernel
    def total(a: Array[i32], out: Array[i32]) -> None:
        assert len(a) > 2
        out[spv.global_id.x] = sum(a)

    out = np.zeros(4096, i32)
    assert "staged-256" in total[4096].schedules(np.ones(9, i32), out)
    assert total[4096].schedules(np.ones(2, i32), out) == ["plain"]


def test_an_axis_that_the_kernel_cannot_tell_apart_is_still_rejected():
    kernel = scheduled(shader(f"{LOOP} total += a[k]; c[x] = total;", size="local_size_x = 8"))
    with pytest.raises(ValueError, match="does not use its y axis"):
        kernel[64, 256]


@pytest.mark.parametrize(("w", "h", "kind"), [(256, 256, "cpu"), (8, 8, "plain"), (70, 300, "cpu")])
def test_the_cpu_driver_starts_with_its_own_schedule_where_that_gains(product, w, h, kind):
    assert kind_of(product[w, h].plan(*arguments(w, h, 64)).schedule) == kind


def test_a_grid_that_would_leave_cores_idle_runs_plain(product, monkeypatch):
    monkeypatch.setattr("spvbuild.machine.cores", lambda: 1 << 14)
    assert product[256, 256].plan(*arguments(256, 256, 64)).schedule == "plain"


@pytest.mark.parametrize(
    ("asked", "kind", "expected"),
    [
        ("", "discrete", "tile-32"),
        (" On ", "integrated", "tile-32"),
        ("measured", "discrete", "tile-32"),
        ("off", "discrete", "plain"),
        ("", "simulator", "plain"),
        ("always", "simulator", "tile-32"),
    ],
)
def test_the_environment_may_choose(product, simulator, monkeypatch, asked, kind, expected):
    monkeypatch.setenv("SPVBUILD_TILING", asked)
    simulator.kind = kind
    assert product[256, 256].plan(*arguments(256, 256, 64)).schedule == expected


def test_a_wrong_word_in_the_environment_is_named(product, monkeypatch):
    monkeypatch.setenv("SPVBUILD_TILING", "of")
    with pytest.raises(spv.Error, match="SPVBUILD_TILING cannot be 'of'; choose from off"):
        product[256, 256](*arguments(256, 256, 64))


def test_using_rejects_a_call_for_which_the_schedule_is_not_legal(product):
    a, b, *others = arguments(40, 9, 5)
    assert product[40, 9].using("tile-64").plan(a, b, *others).schedule == "tile-64"
    with pytest.raises(
        spv.Error, match=r"'tile-64' is not legal for this call.*choose from plain$"
    ):
        product[40, 9].using("tile-64")(a, b[:-1], *others)
    with pytest.raises(spv.Error, match=r"'tiles' is not legal.*tile-64"):
        product[40, 9].using("tiles")(a, b, *others)


@spv.kernel
def fill(out: Array[i32]) -> None:
    out[spv.global_id.x] = 1


def test_a_launcher_keeps_its_schedule_through_a_pickle():
    launcher = pickle.loads(pickle.dumps(fill[40].using("stream-4")))
    assert launcher.plan(np.zeros(40, i32)).schedule == "stream-4"


def test_the_pass_can_be_disabled(build):
    kernel = build(PRODUCT, 'disable = ["tiling"]')
    assert kernel[256, 256].schedules(*arguments(256, 256, 64)) == ["plain"]


@pytest.mark.parametrize("n", [1000, 14_000, 65_000, 70_000])
def test_no_schedule_makes_more_iterations_than_the_driver_allows(product, n):
    launcher, given = product[9, 5], arguments(9, 5, n)
    for name in launcher.schedules(*given):
        given[2][:] = 0
        try:
            launcher.using(name)(*given)
        except spv.Error as error:
            assert (name, n) == ("plain", 70_000)
            assert "llvmpipe" in str(error)
        else:
            assert (given[2] == n).all(), name


def test_explain_starts_with_a_line_for_each_kernel(project, capfd):
    sources = {
        "gather": shader("c[x] = a[b[x]];"),
        "sharing": UNSCHEDULABLE["it uses shared memory"],
    }
    project.write({f"demo/{name}.comp": text for name, text in sources.items()})
    main(["explain", str(project.root)])
    assert capfd.readouterr().out.splitlines()[:3] == [
        "demo/gather.comp: 1 bounds check (3 in the fallback); schedules stream-4, stream-1",
        "demo/sharing.comp: no bounds checks (3 in the fallback); no schedules, because it uses shared memory",
        "",
    ]


def test_the_example_on_the_page_prints_what_the_page_shows(tmp_path):
    (tmp_path / "example.py").write_text(example("schedules.md", "python"))
    assert tools.python("import example", cwd=tmp_path) == example("schedules.md", "text").strip()
