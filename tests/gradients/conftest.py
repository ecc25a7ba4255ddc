import gc

import pytest

from spvbuild.runtime.device.effects import observers_of
from spvbuild.runtime.device.streams import current_stream


@pytest.fixture(autouse=True)
def no_other_tape():
    """A tape that a reference cycle keeps alive would go on observing other tests' launches."""
    gc.collect()
    yield
    gc.collect()
    observers_of(current_stream())
