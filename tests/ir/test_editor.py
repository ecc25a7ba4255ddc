from spvbuild import ir
from spvbuild.ir import Op
from tests.support.modules import compute_module


def test_types_and_constants_are_shared():
    edit = ir.Editor(ir.assemble(compute_module("")))
    count = len(edit.module.globals)
    assert edit.constant(edit.int_type(), 3) is edit.constant(edit.int_type(), 3 + (1 << 32))
    assert len(edit.module.globals) == count


def test_a_decorated_number_type_is_not_declared_again():
    edit = ir.Editor(ir.assemble(compute_module("", annotations="OpDecorate %u32 NoContraction")))
    assert edit.int_type().decorations
    ir.write(edit.module)


def test_replacing_a_value_moves_its_users():
    module = ir.assemble(compute_module("%x = OpIAdd %u32 %c1 %c2  OpStore %at0 %x"))
    edit = ir.Editor(module)
    *_, add, store, _ = module.functions[0].instructions()
    one, three = add.operands[0], edit.constant(add.type, 3)
    edit.replace(add, three)
    assert store.operands[1] is three and store in three.users and add not in one.users
    ir.verify(module), ir.write(module)


def test_a_loop_of_one_block_can_be_split():
    loop = """OpBranch %loop  %loop = OpLabel
        %k = OpPhi %u32 %c0 %entry %next %loop
        %next = OpIAdd %u32 %k %c1
        %more = OpULessThan %bool %next %c5
        OpLoopMerge %end %loop None  OpBranchConditional %more %loop %end  %end = OpLabel"""
    module = ir.assemble(compute_module(loop))
    edit = ir.Editor(module)
    (comparison,) = [i for i in module.functions[0].instructions() if i.op == Op.ULessThan]
    head, tail = edit.split_block(comparison)
    edit.append(head, Op.Branch, None, tail)
    edit.settle()
    assert comparison.block is tail and len(module.functions[0].blocks) == 5
    ir.verify(module), ir.write(module)
