"""The lower bound for Python: bare Vulkan with no checks, and every structure built once."""

import os
import struct

import numpy as np
import vulkan as vk

ffi, lib = vk.ffi, vk.lib
STORAGE, COMPUTE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_SHADER_STAGE_COMPUTE_BIT


def open_device():
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 1, 0))
    instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
    physical = vk.vkEnumeratePhysicalDevices(instance)[0]
    queue = vk.VkDeviceQueueCreateInfo(pQueuePriorities=[1.0])
    return physical, vk.vkCreateDevice(
        physical, vk.VkDeviceCreateInfo(pQueueCreateInfos=[queue]), None
    )


def mapped_buffer(physical, device, values):
    info = vk.VkBufferCreateInfo(size=values.nbytes, usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
    buffer = vk.vkCreateBuffer(device, info, None)
    properties = vk.vkGetPhysicalDeviceMemoryProperties(physical)
    wanted = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
    index = next(
        i for i, t in enumerate(properties.memoryTypes) if t.propertyFlags & wanted == wanted
    )
    size = vk.vkGetBufferMemoryRequirements(device, buffer).size
    info = vk.VkMemoryAllocateInfo(allocationSize=size, memoryTypeIndex=index)
    memory = vk.vkAllocateMemory(device, info, None)
    vk.vkBindBufferMemory(device, buffer, memory, 0)
    view = np.frombuffer(vk.vkMapMemory(device, memory, 0, values.nbytes, 0), values.dtype)
    view[:] = values
    return vk.VkDescriptorBufferInfo(buffer, 0, values.nbytes), view


def bound_pipeline(device, code, buffers, push_bytes):
    """Creates the pipeline, and returns it with its layout and its descriptor sets."""
    bindings = [
        vk.VkDescriptorSetLayoutBinding(at, STORAGE, 1, COMPUTE) for at in range(len(buffers))
    ]
    info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
    set_layouts = [vk.vkCreateDescriptorSetLayout(device, info, None)]
    push = [vk.VkPushConstantRange(COMPUTE, 0, push_bytes)]
    info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=set_layouts, pPushConstantRanges=push)
    layout = vk.vkCreatePipelineLayout(device, info, None)
    info = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
    module = vk.vkCreateShaderModule(device, info, None)
    stage = vk.VkPipelineShaderStageCreateInfo(stage=COMPUTE, module=module, pName="main")
    info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
    pipeline = vk.vkCreateComputePipelines(device, ffi.NULL, 1, [info], None)[0]

    sizes = [vk.VkDescriptorPoolSize(STORAGE, len(buffers))]
    info = vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=sizes)
    pool = vk.vkCreateDescriptorPool(device, info, None)
    info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=set_layouts)
    sets = vk.vkAllocateDescriptorSets(device, info)
    writes = [
        vk.VkWriteDescriptorSet(
            dstSet=sets[0], dstBinding=at, descriptorType=STORAGE, pBufferInfo=[b]
        )
        for at, b in enumerate(buffers)
    ]
    vk.vkUpdateDescriptorSets(device, len(writes), writes, 0, None)
    return pipeline, layout, sets


def prepare(x, y, polls_event=False):
    with open(os.environ["SAXPY_SPV"], "rb") as file:
        return prepare_any(file.read(), [x, y], "f", len(x) // 256, polls_event)


def prepare_any(code, arrays, push_format, groups, polls_event=False):
    """`result` gives the last array."""
    physical, device = open_device()
    buffers, views = zip(*(mapped_buffer(physical, device, a) for a in arrays), strict=True)
    push = struct.Struct(push_format)
    pack, push_bytes = push.pack, push.size
    pipeline, layout, sets = bound_pipeline(device, code, buffers, push_bytes)

    queue = vk.vkGetDeviceQueue(device, 0, 0)
    info = vk.VkCommandPoolCreateInfo(flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT)
    pool = vk.vkCreateCommandPool(device, info, None)
    info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=2)
    commands, spare = vk.vkAllocateCommandBuffers(device, info)
    fences = ffi.new("VkFence[]", [vk.vkCreateFence(device, vk.VkFenceCreateInfo(), None)])
    access = (
        vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_HOST_READ_BIT
    )
    structures = [
        vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT),
        vk.VkMemoryBarrier(srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=access),
        vk.VkSubmitInfo(pCommandBuffers=[commands]),
    ]
    begin, barrier, submit = map(ffi.addressof, structures)
    shader, point = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_BIND_POINT_COMPUTE
    after, null, is_open = shader | vk.VK_PIPELINE_STAGE_HOST_BIT, ffi.NULL, False

    def launch(a):
        nonlocal is_open
        if not is_open:
            lib.vkBeginCommandBuffer(commands, begin)
            lib.vkCmdBindPipeline(commands, point, pipeline)
            lib.vkCmdBindDescriptorSets(commands, point, layout, 0, 1, sets, 0, null)
            is_open = True
        lib.vkCmdPushConstants(commands, layout, COMPUTE, 0, push_bytes, pack(a))
        lib.vkCmdDispatch(commands, groups, 1, 1)
        lib.vkCmdPipelineBarrier(commands, shader, after, 0, 1, barrier, 0, null, 0, null)

    def wait(_alive=structures):
        nonlocal is_open
        if not is_open:
            return
        lib.vkEndCommandBuffer(commands)
        lib.vkQueueSubmit(queue, 1, submit, fences[0])
        lib.vkWaitForFences(device, 1, fences, 1, 1 << 62)
        lib.vkResetFences(device, 1, fences)
        is_open = False

    def half(commands):
        fence = vk.vkCreateFence(device, vk.VkFenceCreateInfo(flags=1), None)
        info = vk.VkSubmitInfo(pCommandBuffers=[commands])
        event = vk.vkCreateEvent(device, vk.VkEventCreateInfo(), None)
        return commands, ffi.new("VkFence[]", [fence]), event, ffi.addressof(info), info

    halves = [half(commands), half(spare)]

    def wait_by_event(_alive=structures):
        """The fence is waited for only when its command buffer is next needed."""
        nonlocal commands, is_open
        if not is_open:
            return
        _, fence, event, submission, _ = halves[0]
        lib.vkResetFences(device, 1, fence), lib.vkResetEvent(device, event)
        lib.vkCmdSetEvent(commands, event, shader), lib.vkEndCommandBuffer(commands)
        lib.vkQueueSubmit(queue, 1, submission, fence[0])
        halves.reverse()
        commands, is_open = halves[0][0], False
        lib.vkWaitForFences(device, 1, halves[0][1], 1, 1 << 62)
        while lib.vkGetEventStatus(device, event) == vk.VK_EVENT_RESET:
            pass

    return launch, wait_by_event if polls_event else wait, views[-1].copy
