"""Which kernels get a tiled module, and which launches run it."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild import Array, i32
from tests.plugins.tiling.support import PASSES, has_tiles, is_tiled, plain_and_tiled, shader
from tests.support import tools
from tests.support.modules import after, kernel_from
from tests.support.pages import example, text_of

GUARD, LOOP = "if (x >= w || y >= h) return;", "for (int k = 0; k < n; k++)"
SUM = f"{GUARD} {LOOP} total += a[y * n + k] * b[k * w + x];"
STORE = "c[y * w + x] = total;"
PRODUCT = shader(SUM + STORE)
REFUSED = {
    "it uses OpAtomicIAdd": shader(f"{SUM} atomicAdd(c[0], total);"),
    "it uses OpControlBarrier": shader(f"barrier(); {SUM} {STORE}"),
    "it uses OpGroupNonUniformIAdd": shader(f"{SUM} c[y * w + x] = subgroupAdd(total);").replace(
        "450", "450\n#extension GL_KHR_shader_subgroup_arithmetic : require", 1
    ),
    "it has a narrow type that it may only load, store and convert": shader(
        SUM.replace("b[k * w + x]", "int(b[k * w + x])") + STORE
    )
    .replace("int b[]", "int16_t b[]")
    .replace("450", "450\n#extension GL_EXT_shader_16bit_storage : require", 1),
    "it has an array of resources": shader(
        f"{SUM} total += d[1].e; {STORE}", "layout(binding = 3) buffer D { int e; } d[2];"
    ),
    "no loop of it repeats": shader(
        f"{GUARD} do {{ if (n > 3) break; if (n > 1) {{ total = a[x]; break; }} total = b[y]; }} while (false); {STORE}"
    ),
    "it uses shared memory": shader(f"{SUM} s = total; {STORE}", "shared int s;"),
    "it reads LocalInvocationId": shader(f"{SUM} total += int(gl_LocalInvocationID.x); {STORE}"),
    "an item may read what another writes": shader(f"{SUM} total += c[x]; {STORE}"),
    "it shares memory with other invocations": PRODUCT.replace("buffer A", "coherent buffer A"),
    "it changes a local array": shader(
        f"int t[4] = {{0, 0, 0, 0}}; {SUM} t[x & 3] = total; c[y * w + x] = t[y & 3];"
    ),
    "it returns from inside a loop": shader(
        f"{GUARD} {LOOP} {{ if (a[k] < 0) return; total += b[k * w + x]; }} {STORE}"
    ),
    "its items leave a loop at different turns": shader(
        f"{GUARD} {LOOP} {{ total += a[y * n + k] * b[k * w + x]; if (total > 9) break; }} {STORE}"
    ),
    "only scattered items may enter a loop": shader(f"if ((x + y) % 9 != 0) return; {SUM} {STORE}"),
    "neighbouring items share too little": shader(
        f"{GUARD} {LOOP} total += a[(y * w + x) * n + k]; {STORE}"
    ),
    "an access stays guarded": shader(f"{GUARD} {LOOP} total += a[b[k]]; {STORE}"),
    "its push constants have no room for the grid": PRODUCT.replace("h, n;", "h, n, spare[26];"),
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
    return kernel_from(tools.glslc(PRODUCT), *PASSES)


@pytest.mark.parametrize("why", REFUSED)
def test_a_refusal_says_why(why):
    assert said(REFUSED[why]) == [f"not tiled, because {why}"]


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
    assert len(said(shader(body), bounds="off")) >= 1


def test_a_streaming_kernel_is_left_alone():
    assert said(shader(f"{GUARD} c[y * w + x] = a[x] * b[y];")) == []


@pytest.mark.parametrize("bounds", ["raise", "zero", "off"])
def test_a_kernel_gains_one_module_and_its_safe_one_does_not_change(bounds):
    plain, tiled = plain_and_tiled(tools.glslc(PRODUCT), bounds=bounds)
    assert len(tiled._loaded.build.versions) == len(plain._loaded.build.versions) + 1
    assert tiled.spirv == plain.spirv
    (remark,) = said(PRODUCT, bounds=bounds)
    assert remark.startswith("on large grids, each invocation does a tile of")
    given = arguments(300, 70, 9)
    assert is_tiled(tiled[300, 70], *given)
    tiled[300, 70](*given)
    assert (given[2] == 9).all()


def test_a_kernel_that_prints_or_asserts_is_not_tiled():
    @spv.kernel
    def total(a: Array[i32], out: Array[i32]) -> None:
        assert len(a) > 2
        out[spv.global_id.x] = sum(a)

    assert not is_tiled(total[4096], np.ones(9, i32), np.zeros(4096, i32))


def test_an_axis_that_the_kernel_cannot_tell_apart_is_still_refused():
    source = shader(f"{LOOP} total += a[k]; c[x] = total;", size="local_size_x = 8")
    kernel = kernel_from(tools.glslc(source), *PASSES)
    assert has_tiles(kernel)
    with pytest.raises(ValueError, match="does not use its y axis"):
        kernel[64, 256]


@pytest.mark.parametrize(
    ("w", "h", "is_large"), [(256, 256, True), (8, 8, False), (4, 4096, False), (70, 300, True)]
)
def test_the_grid_decides(product, w, h, is_large):
    assert is_tiled(product[w, h], *arguments(w, h, 64)) == is_large


def test_a_grid_that_would_leave_cores_idle_runs_plain(product, monkeypatch):
    monkeypatch.setattr("spvbuild.machine.cores", lambda: 512)
    assert not is_tiled(product[256, 256], *arguments(256, 256, 64))


@pytest.mark.parametrize(("height", "gains"), [(1, True), (64, False)])
def test_rows_that_only_round_the_grid_up_count_as_idle_cores(product, monkeypatch, height, gains):
    monkeypatch.setattr("spvbuild.machine.cores", lambda: 8)
    source = shader(f"{SUM} {STORE}", size=f"local_size_x = 8, local_size_y = {height}")
    launch = kernel_from(tools.glslc(source), *PASSES)[3000, 8]
    assert is_tiled(launch, *arguments(3000, 8, 64)) == gains


def test_it_is_off_on_a_device_that_was_not_measured(product, monkeypatch):
    monkeypatch.setattr(spv.use_device(0), "driver", "Some GPU")
    assert not is_tiled(product[256, 256], *arguments(256, 256, 64))


@pytest.mark.parametrize(
    ("asked", "on_large", "on_small"),
    [("", False, False), (" On ", True, False), ("always", True, True)],
)
def test_it_can_be_asked_for(product, simulator, monkeypatch, asked, on_large, on_small):
    monkeypatch.setenv("SPVBUILD_TILING", asked)
    assert is_tiled(product[256, 256], *arguments(256, 256, 64)) == on_large
    assert is_tiled(product[8, 8], *arguments(8, 8, 64)) == on_small


def test_it_can_be_turned_off_and_a_wrong_word_is_named(product, monkeypatch):
    monkeypatch.setenv("SPVBUILD_TILING", "of")
    with pytest.raises(spv.Error, match="SPVBUILD_TILING cannot be 'of'; choose from off"):
        product[256, 256](*arguments(256, 256, 64))
    monkeypatch.setenv("SPVBUILD_TILING", "off")
    assert not is_tiled(product[256, 256], *arguments(256, 256, 64))


def test_tiles_take_no_more_turns_than_the_driver_allows(product, always):
    """Just under the limit a tile gets the whole sum. Past it, the launch is watched or right."""
    limit = spv.use_device(0).limits.loop_turns or 60_000
    given = arguments(9, 5, limit - 2)
    assert is_tiled(product[9, 5], *given)
    product[9, 5](*given)
    assert (given[2] == limit - 2).all()
    try:
        product[9, 5](*(given := arguments(9, 5, 70_000)))
    except spv.Error as error:
        assert "llvmpipe" in str(error)
    else:
        assert (given[2] == 70_000).all()


def test_the_example_on_the_page_runs(tmp_path):
    (tmp_path / "page.py").write_text(example("tiling.md", "python"))
    code = "import spvbuild.machine as m; m.cores = lambda: 2; import page"
    shown = tools.python(code, cwd=tmp_path)
    assert f"that prints `{shown}`" in text_of("tiling.md")
