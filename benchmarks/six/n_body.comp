#version 450
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer B { float bodies[]; };
layout(binding = 1) writeonly buffer A { float pull[]; };
layout(push_constant) uniform P { int n; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i >= n) return;
    vec3 mine = vec3(bodies[4 * i], bodies[4 * i + 1], bodies[4 * i + 2]), total = vec3(0);
    for (int j = 0; j < n; j++) {
        vec3 d = vec3(bodies[4 * j], bodies[4 * j + 1], bodies[4 * j + 2]) - mine;
        float inverse = inversesqrt(dot(d, d) + 0.01);
        total += d * (bodies[4 * j + 3] * inverse * inverse * inverse);
    }
    pull[3 * i] = total.x, pull[3 * i + 1] = total.y, pull[3 * i + 2] = total.z;
}
