from spvbuild import ir
from spvbuild.analysis.features import required_features
from tests.support.modules import compute_module


def test_an_atomic_through_an_untyped_pointer_needs_the_feature_of_its_value():
    """As text, since Debian 12's tools predate such pointers."""
    declarations = """%u64 = OpTypeInt 64 0  %one = OpConstant %u64 1
        %untyped = OpTypeUntypedPointerKHR StorageBuffer"""
    code = """%p = OpUntypedAccessChainKHR %untyped %Block %buffer %c0 %c0
        %old = OpAtomicIAdd %u64 %p %c1 %c0 %one  OpAtomicStore %p %c1 %c0 %old"""
    module = ir.assemble(compute_module(code, declarations))
    assert required_features(module) == ("shaderBufferInt64Atomics",)
