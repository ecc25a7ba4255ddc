import textwrap

import pytest

from tests.support.python_kernels import kernel_text, module_from


@pytest.fixture
def kernel(tmp_path):
    """`kernel(parameters, body, options="", before="", settings=None)`; see `kernel_text`."""

    def kernel(parameters, body, options="", before="", settings=None):
        text = textwrap.dedent(before).lstrip("\n") + kernel_text(parameters, body, options)
        return module_from(text, tmp_path, settings).k

    return kernel
