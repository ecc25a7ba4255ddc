import operator

import cupy

to_device, to_host, wait = cupy.asarray, cupy.asnumpy, cupy.cuda.Device().synchronize
add, total, cumsum, sort = operator.add, cupy.sum, cupy.cumsum, cupy.sort
