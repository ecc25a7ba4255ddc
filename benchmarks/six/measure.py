"""Times one contestant's six kernels, in a process of its own: `measure.py MODULE`.

A contestant has `prepare(name, grid, arguments)`, which gives `run()` and `result()`.
"""

import json
import sys
import timeit

import numpy as np
from cases import CASES

prepare, figures = __import__(sys.argv[1]).prepare, {}
for case in CASES:
    grid, arguments, expected = case()
    run, result = prepare(case.__name__, grid, arguments)
    run()
    np.testing.assert_allclose(result(), expected, rtol=1e-3, atol=1e-2)
    figures[case.__name__] = min(timeit.repeat(run, number=1, repeat=15))
print(json.dumps(figures), flush=True)
