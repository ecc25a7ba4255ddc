"""What a manifest says never reaches the driver as a layout that does not fit."""

import numpy as np
import pytest

import spvbuild as spv
from spvbuild.artifact.encoding import decode, encode
from spvbuild.artifact.launch import Launch
from spvbuild.artifact.layout import Member, Record, Repeat, Scalar
from spvbuild.artifact.manifest import Build
from spvbuild.runtime.kernel import Kernel
from tests.support.projects import shader
from tests.support.python_kernels import kernel_text, module_from


def altered(loaded, **changes):
    entry = loaded.build.entries[0]._replace(**changes)
    return Kernel("k", lambda: loaded._replace(build=loaded.build._replace(entries=(entry,))))


def test_two_kinds_of_buffer_on_one_binding_are_refused(saxpy):
    x, y = saxpy._loaded.build.entries[0].resources
    kernel = altered(saxpy._loaded, resources=(x._replace(kind="uniform", binding=1), y))
    with pytest.raises(spv.Error, match="several kinds of resource on one binding"):
        kernel[1](np.ones(4, "f4"), np.ones(4, "f4"), 1)


def test_a_binding_that_a_driver_would_make_a_huge_table_for_is_refused(build):
    kernel = build(shader("a = 1;", "layout(binding = 0) buffer A { uint a; };"))
    (resource,) = kernel._loaded.build.entries[0].resources
    with pytest.raises(spv.Error, match="binding 4000000000, past 65535"):
        altered(kernel._loaded, resources=(resource._replace(binding=4 * 10**9),))[1](
            np.ones(1, "u4")
        )


def test_a_huge_stride_is_refused_before_its_padding_is_made(saxpy):
    x, y = saxpy._loaded.build.entries[0].resources
    wide = Record((Member("x", 0, Repeat(Scalar("f4"), None, 1 << 29)),))
    kernel = altered(saxpy._loaded, resources=(x._replace(views=(wide,)), y))
    with pytest.raises(spv.Error, match="x has a stride of 536870912 bytes"):
        kernel[1](np.ones(4, "f4"), np.ones(4, "f4"), 1)


def test_an_unknown_format_is_named(build):
    kernel = build(
        shader("imageStore(m, 0, vec4(1));", "layout(binding = 0, r32f) uniform image1D m;")
    )
    (resource,) = kernel._loaded.build.entries[0].resources
    with pytest.raises(spv.Error, match="m has the format r8f"):
        altered(kernel._loaded, resources=(resource._replace(image=("1D", "f", "r8f", 4)),))[1]


@pytest.mark.parametrize("field", ["name", "resources", "push_constants"])
def test_the_simulator_sees_that_it_describes_another_module(saxpy, simulator, field):
    x, y = saxpy._loaded.build.entries[0].resources
    wrong = {"name": "other", "resources": (x._replace(binding=7), y), "push_constants": ()}
    loaded = saxpy._loaded
    if field == "push_constants":  # Without the hidden ones too.
        versions = tuple(version._replace(launch=Launch()) for version in loaded.build.versions)
        loaded = loaded._replace(build=loaded.build._replace(versions=versions))
    arguments = [np.ones(4, "f4"), np.ones(4, "f4"), 1][: 3 - (field == "push_constants")]
    with pytest.raises(spv.Error, match="manifest that does not fit"):
        altered(loaded, **{field: wrong[field]})[1](*arguments)


def test_scalars_that_pass_the_end_of_the_push_constants_are_refused(tmp_path):
    module = module_from(kernel_text("a: Array[i32], n: int", "a[i] = n"), tmp_path)
    loaded = module.k.members.builds[0]
    function = loaded.build.entries[0].function
    moved = function._replace(scalars=(function.scalars[0]._replace(offset=4000),))
    with pytest.raises(spv.Error, match="is damaged"):
        decode(encode(altered(loaded, function=moved)._loaded.build), Build, "its manifest")
