#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 8) in;
layout(constant_id = 0) const int N = 4;
struct Item { vec3 at; mat2 turn; };
layout(binding = 0) buffer A { Item items[]; };
layout(binding = 1) buffer B { uint words[]; };
layout(binding = 1) buffer C { vec4 quads[]; };
layout(binding = 2) uniform U { int counts[2]; };
layout(binding = 3, rgba8) uniform image2D picture;
shared float tile[N * 2];

float pick(int way, inout vec2 v) {
    switch (way) {
    case 0: return v.x;
    case 1: v.y += 1.0;
    default: break;
    }
    return length(v);
}

void main() {
    uint i = gl_LocalInvocationIndex;
    vec2 v = items[i].turn * quads[i].xy;
    tile[i] = subgroupAdd(pick(counts[i & 1], v));
    barrier();
    do { i = atomicAdd(words[i], 1); } while (i > 3);
    imageStore(picture, ivec2(i, 0), imageLoad(picture, ivec2(v)) * tile[i]);
}
