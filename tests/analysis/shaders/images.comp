#version 450
#extension GL_EXT_samplerless_texture_functions : require
layout(local_size_x = 4, local_size_y = 2) in;
layout(binding = 0) uniform sampler2D flat_;
layout(binding = 1) uniform texture2DArray layers;
layout(binding = 2) uniform sampler how;
layout(binding = 3) uniform sampler2DShadow shadow;
layout(binding = 4) uniform isampler3D volume;
layout(binding = 5) uniform samplerCube cube;
layout(binding = 6) uniform sampler2DMS many;
layout(binding = 7, r32ui) uniform uimage2D counts;
layout(binding = 8, rgba32f) uniform imageBuffer row;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    vec2 uv = vec2(at) / vec2(textureSize(flat_, 0) + imageSize(counts));
    vec4 c = textureLodOffset(flat_, uv, 1.0, ivec2(1, -1)) + textureGrad(cube, uv.xyx, uv.xxy, uv.yyx);
    c += textureLod(sampler2DArray(layers, how), c.xyz, 0.0) + textureProjLod(flat_, c.xyz, 0.0);
    c += textureGather(flat_, uv, 2) + textureGather(shadow, uv, 0.5) * textureLod(shadow, c.xyz, 0.0);
    c += texelFetch(volume, at.xyx, textureQueryLevels(cube)) + texelFetch(many, at, textureSamples(many));
    imageStore(row, int(imageAtomicAdd(counts, at, 1)), c + imageLoad(row, at.x));
}
