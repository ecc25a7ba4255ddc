#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool FAST = true;
layout(constant_id = 2) const int N = 2;
layout(push_constant) uniform P { mat3x2 m; float s; };
layout(binding = 0) buffer B { double d; int64_t big; f16vec2 h; uvec4 u; vec4 v[]; };
const vec2 TABLE[2] = {vec2(1, 2), vec2(3, 4)};
int kept[N + 1];

void main() {
    vec3 a = cross(v[0].xyz, normalize(v[1].xyz)), whole;
    mat2 q = inverse(m * transpose(m) * s) + outerProduct(m * a, TABLE[u.x]);
    ivec3 power;
    a = refract(ldexp(frexp(a, power), power), modf(a, whole), distance(a, whole)) * determinant(q);
    a = mix(a, h * m, isnan(a)) + (FAST && any(isinf(a)) ? dot(a, a) : a[N]);
    uint carry, high, low = uaddCarry(u.x, packHalf2x16(a.xy), carry);
    umulExtended(low, carry, high, low);
    kept[N] = bitCount(bitfieldInsert(high, low, 3, N)) + findMSB(bitfieldExtract(power.x, N, 2));
    d = fma(d, packDouble2x32(u.xy), double(big >> N));
    v[2] = unpackUnorm4x8(min(u.y % 3, floatBitsToUint(s))) * float(kept[u.z]);
}
