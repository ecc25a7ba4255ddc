"""The types and functions that Python kernels are written with. It holds no compiler."""

from spvbuild.lang.cooperative_matrices import *  # noqa: F403
from spvbuild.lang.fixed_point import *  # noqa: F403
from spvbuild.lang.groups import *  # noqa: F403
from spvbuild.lang.images import *  # noqa: F403
from spvbuild.lang.invocations import *  # noqa: F403
from spvbuild.lang.kernel_memory import *  # noqa: F403
from spvbuild.lang.maths import *  # noqa: F403
from spvbuild.lang.random import *  # noqa: F403
from spvbuild.lang.structs import *  # noqa: F403
from spvbuild.lang.subgroups import *  # noqa: F403
from spvbuild.lang.types import *  # noqa: F403
