import struct

import numpy as np
import wgpu

SOURCE = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> a: f32;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x < arrayLength(&y)) { y[id.x] += a * x[id.x]; }
}
"""


def prepare(x, y):
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    buffers = [device.create_buffer_with_data(data=v, usage="STORAGE|COPY_SRC") for v in (x, y)]
    buffers.append(device.create_buffer(size=4, usage="UNIFORM|COPY_DST"))
    module = device.create_shader_module(code=SOURCE)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    entries = [{"binding": at, "resource": {"buffer": b}} for at, b in enumerate(buffers)]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def launch(a):
        device.queue.write_buffer(buffers[2], 0, struct.pack("f", a))
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(len(x) // 256)
        compute.end()
        device.queue.submit([encoder.finish()])

    def result():
        return np.frombuffer(device.queue.read_buffer(buffers[1]), np.float32)

    return launch, device._poll_wait, result
