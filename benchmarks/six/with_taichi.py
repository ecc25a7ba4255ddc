import taichi
from like_taichi import preparer

prepare = preparer(taichi)
