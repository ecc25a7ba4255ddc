"""Each case changes one thing in a sound module, and spirv-val must refuse it too."""

import inspect
import re
import subprocess

import pytest

import spvbuild as spv
from spvbuild import ir
from spvbuild.analysis.validity import signatures, validate
from spvbuild.analysis.validity.subject import needs_of
from spvbuild.ir import type_rules
from spvbuild.ir.grammar import FORMS
from spvbuild.runtime.vulkan import features
from tests.fuzz import targets
from tests.support import tools
from tests.support.modules import compute_module

IF = "OpBranchConditional %true %then %join  %then = OpLabel  OpBranch %join  %join = OpLabel"
SWITCH = "OpSelectionMerge %end None  OpSwitch %c1 %end"
CASES = "%a = OpLabel  OpBranch %b  %b = OpLabel  OpBranch %end  %end = OpLabel"
SOUND = compute_module("OpStore %at0 %c1")
STORE, VOID, BLOCK = "OpStore %at0 %c1", "%void = OpTypeVoid", "OpDecorate %Block Block"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (BLOCK, f"{BLOCK} OpDecorate %buffer 9999", "9999, which is no Decoration"),
        (STORE, "%x = OpGroupNonUniformElect %bool %c3", "needs the capability GroupNonUniform"),
        (
            "OpCapability Shader",
            "OpCapability Shader OpCapability StorageBuffer8BitAccess",
            "needs SPV_KHR_8bit_storage",
        ),
        ("OpTypeInt 32 0", "OpTypeInt 32 2", "is not a type that Vulkan has"),
        (VOID, f"{VOID} %f64 = OpTypeFloat 64", "needs the capability Float64"),
        (VOID, f"{VOID} %again = OpTypeBool", "is declared twice"),
        ("OpExecutionMode %main", "OpExecutionMode %buffer", "is not for an entry point"),
        (BLOCK, f"{BLOCK} OpMemberDecorate %Block 1 Offset 4", "a member that it lacks"),
        (BLOCK, f"{BLOCK} OpDecorate %array Binding 1", "cannot be decorated Binding"),
        (BLOCK, "", "only a block can end in a runtime array"),
        (BLOCK, "OpDecorate %Block BufferBlock", "is not decorated Block"),
        ("OpDecorate %buffer Binding 0", "", "needs both a descriptor set and a binding"),
        ("ArrayStride 4", "ArrayStride 2", "stride does not suit its elements"),
        ("Offset 0", "Offset 2", "not aligned"),
        (STORE, "%x = OpBitCount %u32 %u32", "which is not a value"),
        (STORE, "%x = OpAtomicIAdd %u32 %at0 %c9 %c0 %c1", "a scope or memory semantics"),
        (
            STORE,
            "%x = OpAtomicIAdd %bool %at0 %c1 %c0 %c1",
            "result must be of the same type as what its pointer points to",
        ),
        (STORE, "%x = OpExtInst %u32 %glsl Sin %c1", "its result must be floats"),
        (STORE, "%x = OpExtInst %u32 %glsl UMin %c1", "wrong number of operands: it takes 2"),
        (STORE, IF, "has no merge instruction"),
        (STORE, f"{SWITCH} 1 %b 2 %a {CASES}", "falls through to other than the next"),
        (
            STORE,
            "OpSelectionMerge %join None OpBranchConditional %true %then %join %then = OpLabel OpKill %join = OpLabel",
            "cannot be in a compute shader",
        ),
        (STORE, "%x = OpConstant %u32 77", "is out of place"),
        (STORE, "%x = OpSelect %to_u32 %true %at0 %at1", "needs the capability VariablePointers"),
        (STORE, "OpControlBarrier %c1 %c2 %c0", "the scope 1"),
        (VOID, f"{VOID} %twice = OpTypeFunction %void %void", "a parameter holds no data"),
        ("OpExecutionMode %main LocalSize 1 1 1", "", "has no workgroup size"),
    ],
)
def test_what_spirv_val_refuses_is_refused(project, old, new, message):
    text = SOUND.replace(old, new)
    spirv = ir.writer.write(ir.assemble(text))
    outside = subprocess.run(
        ["spirv-val", "--target-env", "vulkan1.1", "-"], input=spirv, capture_output=True
    )
    assert outside.returncode != 0
    with pytest.raises(spv.Error, match=f"demo/k.spv: .*{message}"):
        project.write({"demo/k.spv": spirv}).build()


@pytest.mark.parametrize("line", ["%x = OpExtInst %u32 %glsl Sin %c1", "OpStore %at0 %true"])
def test_a_broken_rule_has_its_line_or_its_byte(project, line):
    text = compute_module(line)
    number = text[: text.index(line)].count("\n") + 1
    with pytest.raises(spv.Error, match=f"demo/k.spvasm:{number}: Op"):
        project.write({"demo/k.spvasm": text}).build()
    (project.root / "demo/k.spvasm").unlink()
    spirv = tools.spirv_as(text)
    offset = re.search(r"; (0x\w+)\n *OpReturn", tools.spirv_dis(spirv, "--offsets"))[1]
    with pytest.raises(spv.Error, match=f"demo/k.spv: at byte {int(offset, 16)}: Op"):
        project.write({"demo/k.spv": spirv}).build()


def test_sound_modules_pass():
    for module in (ir.assemble(SOUND), *map(ir.read, targets.binaries())):
        validate(module, "sound")
        assert module.entry_points


def test_a_case_may_fall_through_to_the_next():
    module = ir.assemble(compute_module(f"{SWITCH} 1 %a 2 %b {CASES}"))
    validate(module, "sound")
    assert ir.write(module)


def test_a_repeated_decoration_is_written_once(project):
    text = SOUND.replace(BLOCK, f"{BLOCK} {BLOCK}")
    (module,) = (
        project.configure('bounds = "off"').write({"demo/k.spvasm": text}).modules().values()
    )
    assert tools.spirv_dis(ir.write(module)).count(" Block\n") == 1


def test_each_operation_that_a_device_is_made_for_has_a_rule():
    """The others never reach a driver, as a launch refuses their capabilities."""
    words = set(re.findall(r"\w+", inspect.getsource(features)))
    words |= {f"GroupNonUniform{word}" for word in ["", *words]}
    unchecked = {
        form.name
        for op, form in FORMS.items()
        if words.intersection(needs_of("Op", op).capabilities or ["Shader"])
        and form.has_type
        and any(kind.startswith("IdRef") for kind in form.operands)
        and op not in signatures.BY_OPCODE
        and op not in type_rules._RULES
    }
    assert unchecked == {"ExtInstWithForwardRefsKHR"}  # It is checked as `ExtInst` is.


def nested_types(depth):
    arrays = " ".join(f"%t{n + 1} = OpTypeArray %t{n} %c1" for n in range(depth))
    return compute_module("", f"%t0 = OpTypeFloat 32 {arrays}")


def nested_structs(depth):
    """In a buffer, whose pointer is one level more."""
    structs = " ".join(f"%t{n + 1} = OpTypeStruct %t{n}" for n in range(depth))
    offsets = " ".join(f"OpMemberDecorate %t{n + 1} 0 Offset 0" for n in range(depth))
    variable = f"%to_t = OpTypePointer PushConstant %t{depth}  %v = OpVariable %to_t PushConstant"
    return compute_module(
        "", f"%t0 = OpTypeFloat 32 {structs} {variable}", f"{offsets} OpDecorate %t{depth} Block"
    )


def nested_branches(depth):
    opening = (
        f"OpSelectionMerge %j{n} None OpBranchConditional %true %t{n} %j{n} %t{n} = OpLabel"
        for n in range(depth)
    )
    closing = (f"OpBranch %j{n} %j{n} = OpLabel" for n in reversed(range(depth)))
    return compute_module(" ".join([*opening, *closing]))


@pytest.mark.parametrize(
    ("nested", "most"), [(nested_types, 254), (nested_structs, 253), (nested_branches, 1023)]
)
def test_nesting_builds_up_to_its_limit_and_is_refused_past_it(nested, most):
    validate(ir.assemble(nested(most)), "deep")
    with pytest.raises(spv.Error, match="is nested more than"):
        validate(ir.assemble(nested(most + 1)), "deeper")


def test_an_id_bound_past_the_limit_is_refused():
    spirv = ir.write(ir.assemble(SOUND))
    with pytest.raises(spv.Error, match="its id bound, 4194304, is past the limit"):
        ir.read(spirv[:12] + (1 << 22).to_bytes(4, "little") + spirv[16:])


def test_a_kernel_with_no_return_is_valid(project):
    text = compute_module(
        "OpBranch %top %top = OpLabel OpStore %at0 %c1 OpLoopMerge %end %top None OpBranch %top %end = OpLabel"
    )
    project.write({"demo/k.spvasm": text.replace("OpReturn", "OpUnreachable")})
    assert list(project.modules()) == ["k.spv"]
