"""Builds a module with and without tiling."""

from tests.support.modules import kernel_from

OTHER_PASSES = ("normalize", "folding", "bounds", "aliasing")
PASSES = (*OTHER_PASSES, "tiling")


def plain_and_tiled(spirv, **options):
    return kernel_from(spirv, *OTHER_PASSES, **options), kernel_from(spirv, *PASSES, **options)


def is_tiled(launcher, *arguments):
    return "in tiles of" in launcher.plan(*arguments).reason


def has_tiles(kernel):
    return any(version.checks.tile for version in kernel._loaded.build.versions)


def shader(body, declarations="", size="local_size_x = 8, local_size_y = 4"):
    """Its parameters are a, b, c, w, h and n."""
    return f"""#version 450
layout({size}) in;
layout(binding = 0) buffer A {{ int a[]; }};
layout(binding = 1) buffer B {{ int b[]; }};
layout(binding = 2) buffer C {{ int c[]; }};
layout(push_constant) uniform P {{ int w, h, n; }};
{declarations}
void main() {{
    int x = int(gl_GlobalInvocationID.x), y = int(gl_GlobalInvocationID.y), total = 0;
    {body}
}}"""
