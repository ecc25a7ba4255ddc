"""The shader that copies one strided view to another, and its module.

The runtime has no compiler, so after an edit make it again: `glslc -O --target-env=vulkan1.0`.
"""

import base64
import zlib

WORKGROUP, AXES = 128, 8
SOURCE = f"""#version 450
layout(local_size_x = {WORKGROUP}) in;
layout(binding = 0) readonly buffer Source {{ uint source[]; }};
layout(binding = 1) buffer Target {{ uint target[]; }};

// The axes come last first. Strides and starts are in bytes, and so is the unit: 1, 2 or 4.
struct Axis {{ uint size, source_stride, target_stride; }};
layout(constant_id = 0) const uint unit = 4;
layout(constant_id = 1) const uint axis_count = 1;
layout(push_constant) uniform Copy {{
    uint first, end, source_start, target_start;
    Axis axes[{AXES}];
}};

void main() {{
    uint rest = first + gl_GlobalInvocationID.x, from = source_start, to = target_start;
    if (rest >= end) return;
    for (uint at = 0; at < axis_count; at++) {{
        uint outer = at + 1 < axis_count ? rest / axes[at].size : 0;
        uint index = rest - outer * axes[at].size;
        from += index * axes[at].source_stride;
        to += index * axes[at].target_stride;
        rest = outer;
    }}
    uint word = source[from / 4];
    if (unit == 4) {{
        target[to / 4] = word;
    }} else {{  // Others may be writing the rest of this word.
        uint mask = (1u << 8 * unit) - 1;
        atomicAnd(target[to / 4], ~(mask << to % 4 * 8));
        atomicOr(target[to / 4], (word >> from % 4 * 8 & mask) << to % 4 * 8);
    }}
}}
"""
MODULE = zlib.decompress(base64.b64decode("""
eNp9ldtLVVEQxpfnHI95yUteM7VUzMrwEsc4lSaaUKRBmpAiiCez0rwkppgUmErQhR4s7aWLvfYQ/Q0R1J9TD90Jmtnnt2XaSMKw
znzfrG9mzZq9DIeq05xLcZlup3vtkn95LiSIEyzqrae7L3TXz968XB9rblQ+24W9OOVyJCZV1ojYZGJsSvEisVzBI56Wc0vEqp2R
6HTyVLP6WApYxGAhsB1ahzCZskbFsojJ2kYraxutrICWj4XBrF4ELNfLGd7aq/mLvL44V4YfM2dTf5j6knkjLkFdJegnAvWqfoI6
dP+IrFVbXNKvNP44uXx/6p98qW56G/1poz8T0J9B369/nfPtFsuXU4c8Puzt19+FEqP59qFRwT1FjdURk0Gvy7i3dLAKl+b1NBqw
TE83IpOYjNWYE/jZYJo/h/wp5Mrhrhz784hVzWLxC/gdhi9kbwH6hcxsiqm92OiVwEVNvnL64fuV6Pt+zVaOkDsg6xF0Y4E88cA5
2rjLclHzZ6mCGRmmnkvkTlC/+iOmHt0zio7GX4WLmjrG4WPiaX3Xxd6Aj5J/yuTXGZpC7wZ60+RXfwZM9XTPgtgq9z1u8FtiHzj3
gsEXxZbh4+YcT3k/Doun97UOFseOyvyFOIvjDn4Iom/Sd/E2wH/Lb73TZ/C6tkuUzsou5ktnqJW8+eAaU8L3UMRc+DGl4EsSo/4e
9pUa7Qq0y82+veB+TBUxlSamGtyP2U9MjYmpBX8rMXqHB6mhlrPXcfZfEq/cIa+vyfPr75+ybuDX4dfj6/pVvlPN8wpdjdkUazLc
S2pVbjDAveCsyvUFuOf0UrkhuHecoxlev5VvUnsjvH8W5RvEGqm1wdzBMfbGjd5x8Bh9aTVayrWIdaLV4vU8zet5Oz1vQ9PORwf8
PfKeok8d9LEVvc6A32p6sMm+FnrRaXKf/U/uLvhVcnej1eV9Q0nsHPV0G83zAU07Sz3wvmYvGj2mt33caa/RvBjQtHPeD+9rDqDZ
bzQHmaEB+tREn5pMzJCp185oo+n/FWob9WqLem/eNd7FXHi/rjE4nYVJMwv6Bk6IzaM/YfRnqdPqz/Hu5cKfFL059LXOSXTmjc7t
bXTuGB3l7xO7ZGL9Ht4Fz/De0SS2zPup3CfOuAL+mVlbJU+cWVsxeR6Y3vl5HoJrnvdgjzibch/BHoMvmnrWwLWeL+R/Esi/FujR
ZOA90vWP/GeMi/0F5c26qw==
"""))  # fmt: skip
