#version 450
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer S { float sums[]; };
shared float tile[128];

void main() {
    int me = int(gl_LocalInvocationID.x), group = int(gl_WorkGroupID.x);
    float total = 0.0;
    for (int k = 0; k < 16; k++) total += x[(group * 16 + k) * 128 + me];
    tile[me] = total;
    for (int step = 64; step > 0; step /= 2) {
        barrier();
        if (me < step) tile[me] += tile[me + step];
    }
    if (me == 0) sums[group] = tile[0];
}
