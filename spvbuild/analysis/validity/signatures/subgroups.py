"""What a subgroup does together. The first operand of most is a scope."""

from __future__ import annotations

from spvbuild.analysis.validity.signatures import wants as w
from spvbuild.analysis.validity.signatures.wants import (
    ANY,
    BOOL,
    BOOLS,
    CONSTANT,
    FLOATS,
    INT,
    INTS,
    SAME,
    UNSIGNED,
    Signatures,
    Want,
)
from spvbuild.ir.names import GroupOperation

_VALUE = w.NUMERIC | BOOLS
_NUMBER = INT & UNSIGNED
_BALLOT = INTS & UNSIGNED & w.bits(32) & w.lanes(4)
_PLAIN = Want("a reduction or a scan", lambda how, _: how <= GroupOperation.ExclusiveScan)
_HOW = Want(
    "followed by a cluster's size exactly if it is clustered",
    lambda how, row: (how > GroupOperation.ExclusiveScan) == (len(row) == 5),
)
_PARTITIONED = Want("for a partition", lambda _, row: row[2] > GroupOperation.ClusteredReduce)
_CLUSTER = _NUMBER & CONSTANT | _BALLOT & _PARTITIONED


def _each(names: str) -> str:
    return " ".join(f"GroupNonUniform{name}" for name in names.split())


SIGNATURES: Signatures = {
    _each("Elect"): (BOOL,),
    _each("All Any"): (BOOL, ANY, BOOL),
    _each("AllEqual"): (BOOL, ANY, _VALUE),
    _each("BroadcastFirst"): (_VALUE, ANY, SAME),
    _each("Broadcast QuadBroadcast"): (_VALUE, ANY, SAME, _NUMBER),
    _each("Shuffle ShuffleXor ShuffleUp ShuffleDown"): (_VALUE, ANY, SAME, _NUMBER),
    _each("QuadSwap"): (_VALUE, ANY, SAME, _NUMBER & CONSTANT),
    _each("Ballot"): (_BALLOT, ANY, BOOL),
    _each("InverseBallot"): (BOOL, ANY, _BALLOT),
    _each("BallotBitExtract"): (BOOL, ANY, _BALLOT, _NUMBER),
    _each("BallotBitCount"): (_NUMBER, ANY, _PLAIN, _BALLOT),
    _each("BallotFindLSB BallotFindMSB"): (_NUMBER, ANY, _BALLOT),
    _each("IAdd IMul SMin SMax BitwiseAnd BitwiseOr BitwiseXor"): (INTS, ANY, _HOW, SAME, _CLUSTER),
    _each("UMin UMax"): (INTS & UNSIGNED, ANY, _HOW, SAME, _CLUSTER),
    _each("FAdd FMul FMin FMax"): (FLOATS, ANY, _HOW, SAME, _CLUSTER),
    _each("LogicalAnd LogicalOr LogicalXor"): (BOOLS, ANY, _HOW, SAME, _CLUSTER),
    "SubgroupBallotKHR": (INTS & w.bits(32) & w.lanes(4), BOOL),
    "SubgroupAllKHR SubgroupAnyKHR": (BOOL, BOOL),
    "SubgroupAllEqualKHR": (BOOL, _VALUE),
    "SubgroupFirstInvocationKHR": (_VALUE, SAME),
    "SubgroupReadInvocationKHR": (_VALUE, SAME, INT),
    "ReadClockKHR": (INTS & UNSIGNED & (INT & w.bits(64) | w.bits(32) & w.lanes(2)),),
}
