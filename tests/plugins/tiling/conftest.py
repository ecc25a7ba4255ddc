import pytest

import spvbuild as spv


@pytest.fixture(params=["vulkan", "simulator"])
def either_device(request):
    if request.param == "simulator":
        return request.getfixturevalue("_second_opinion")
    return spv.use_device(0)
