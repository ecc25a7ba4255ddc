import operator

import numpy as np

import spvbuild as spv

to_device, to_host, wait = spv.to_device, np.asarray, spv.synchronize
add, total, cumsum, sort = operator.add, np.sum, np.cumsum, np.sort
