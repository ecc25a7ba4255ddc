import sys

import pytest

from tests.support import tools


@pytest.mark.parametrize("kind", ["as it is", "incoherent"])
def test_a_short_soak(kind):
    command = [sys.executable, "-m", "tests.runtime.soak", 12_000, kind]
    output = tools.run(*command, cwd=tools.ROOT, timeout=300).decode()
    tools.assert_layer_is_silent(output)
    assert "flat:" in output
