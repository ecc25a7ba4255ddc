#version 450
// Copies one strided view to another. strided.py launches it, and has the same sizes.
layout(local_size_x = 128) in;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) buffer Target { uint target[]; };

// The axes come last first. Strides and starts are in bytes, and so is the unit: 1, 2 or 4.
struct Axis { uint size, source_stride, target_stride; };
layout(constant_id = 0) const uint unit = 4;
layout(constant_id = 1) const uint axis_count = 1;
layout(push_constant) uniform Copy {
    uint first, end, source_start, target_start;
    Axis axes[8];
};

void main() {
    uint rest = first + gl_GlobalInvocationID.x, from = source_start, to = target_start;
    if (rest >= end) return;
    for (uint at = 0; at < axis_count; at++) {
        uint outer = at + 1 < axis_count ? rest / axes[at].size : 0;
        uint index = rest - outer * axes[at].size;
        from += index * axes[at].source_stride;
        to += index * axes[at].target_stride;
        rest = outer;
    }
    uint word = source[from / 4];
    if (unit == 4) {
        target[to / 4] = word;
    } else {  // Others may be writing the rest of this word.
        uint mask = (1u << 8 * unit) - 1;
        atomicAnd(target[to / 4], ~(mask << to % 4 * 8));
        atomicOr(target[to / 4], (word >> from % 4 * 8 & mask) << to % 4 * 8);
    }
}
