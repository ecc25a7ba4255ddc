import quadrants
from like_taichi import preparer

prepare = preparer(quadrants)
