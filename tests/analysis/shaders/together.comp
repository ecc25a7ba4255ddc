#version 450
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
layout(local_size_x = 32) in;
layout(binding = 0) coherent buffer B { uint n; float f; float16_t h; uint8_t bytes[]; };
shared int total;

void main() {
    uvec4 votes = subgroupBallot(subgroupAll(n > gl_SubgroupInvocationID)) & gl_SubgroupLtMask;
    uint x = subgroupBallotExclusiveBitCount(votes) + subgroupBallotFindLSB(votes);
    x = subgroupShuffleXor(subgroupBroadcast(x, 1), x) + subgroupClusteredMax(x, 4);
    for (uint i = 0; i < n; i++) {
        if (subgroupElect() || subgroupAllEqual(f)) continue;
        if (atomicCompSwap(total, 1, int(bytes[i])) == 3) break;
        memoryBarrierShared();
    }
    barrier();
    atomicStore(n, x, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease);
    x = atomicLoad(n, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquire);
    h = float16_t(atomicAdd(f, subgroupInclusiveAdd(subgroupQuadSwapDiagonal(float(h)))));
    bytes[x] = uint8_t(subgroupBroadcastFirst(x));
}
