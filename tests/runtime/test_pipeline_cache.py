"""The pipeline cache on disk, on AMD's compiler: the drivers that run here put nothing in one."""

import os
import sys

from tests.support import tools
from tests.support.projects import filling

SCRIPT = """
import os, sys, spvbuild as spv
from pathlib import Path
from spvbuild.runtime.vulkan import pipeline_cache
from spvbuild.runtime.vulkan.api import ffi, vk
from tests.support import amd

amd.ENVIRONMENT.update(RADV_DEBUG="", MESA_SHADER_CACHE_DISABLE="true")
device, given, create = amd.use_amd(), [], vk.vkCreatePipelineCache
program = spv.compile(sys.argv[1])._program
device.compile, shaders = lambda shader: shaders.append(shader), []
program.pipeline(device, amd.PipelineKey(0, (), (64, 1, 1), None, (), device.settings))
del device.compile

def spy(handle, info, allocator):
    given.append(info.initialDataSize > 32)
    if given[-1] and refuses:
        raise vk.VkErrorInitializationFailed
    return create(handle, info, allocator)

def entries():
    return {path: path.stat().st_ino for path in Path(os.environ["SPVBUILD_CACHE"]).glob("*/*")}

def step(name):
    before = entries()
    device.compile(shaders[0])
    written = [path for path, inode in entries().items() if before.get(path) != inode]
    print(name, given, len(written))
    given.clear()
    return written

vk.vkCreatePipelineCache, refuses = spy, False
step("own cache")
pipeline_cache.HAVE_THEIR_OWN = ()
(entry,) = step("first")
step("again")
entry.write_bytes(entry.read_bytes()[:-1])
step("cut short")
refuses = True
step("refused")
device.physical._properties.driverVersion += 1
step("new version")
device.physical._properties.pipelineCacheUUID[3] ^= 1
step("new build")
os.environ["SPVBUILD_CACHE"] = str(entry)
step("unwritable")
"""


def test_a_driver_gets_back_only_its_own_whole_data(tmp_path):
    variables = os.environ | {"SPVBUILD_CACHE": str(tmp_path), "SPVBUILD_DEVICE": ""}
    variables.pop("VK_INSTANCE_LAYERS")
    output = tools.run(sys.executable, "-c", SCRIPT, filling(1), cwd=tools.ROOT, env=variables)
    assert output.decode().splitlines() == [
        "own cache [] 0",
        "first [False] 1",
        "again [True] 0",
        "cut short [False] 1",
        "refused [True, False] 1",
        "new version [False] 1",
        "new build [False] 1",
        "unwritable [False] 0",
    ]
