import functools

import pytest

from tests.runtime import weak
from tests.support.projects import shader


@pytest.fixture(scope="session")
def build(build):
    """Once for all the devices that a test runs on."""
    return functools.cache(build)


@pytest.fixture(params=["as it is", *weak.KINDS])
def device(request):
    """Runs a test on the device, and then on each weaker one."""
    with weak.in_use(request.param) as chosen:
        yield chosen


@pytest.fixture
def tiny():
    with weak.in_use("two workgroups") as chosen:
        yield chosen


@pytest.fixture(scope="session")
def saxpy(build):
    return build(
        shader(
            "if (i < y.length()) y[i] += a * x[i];",
            "layout(binding = 0) buffer X { float x[]; }; layout(binding = 1) buffer Y { float y[]; };"
            "layout(push_constant) uniform P { float a; };",
        )
    )


@pytest.fixture(scope="session")
def shift(build):
    """Each output is its left neighbour in the input."""
    return build(
        shader(
            "if (i > 0 && i < dst.length()) dst[i] = src[i - 1];",
            "layout(binding = 0) buffer S { int src[]; }; layout(binding = 1) buffer D { int dst[]; };",
        )
    )
