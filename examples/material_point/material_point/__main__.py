"""Throws a block at the floor in 2D and in 3D, and draws it as time passes."""

import numpy as np
from PIL import Image

import spvbuild as spv
from material_point import STEP

picture = np.full((2, 200, 5, 200, 3), 250, np.uint8)
for d, cells, side in ((2, 48, 90), (3, 20, 22)):
    x = np.indices([side] * d).T.reshape(-1, d)[::-1] / side * 0.4 + 0.2
    v = [2, -4, 0][:d] + 9 * (x - 0.4) @ (np.eye(d, k=1) - np.eye(d, k=-1))
    start = x, v, np.zeros((len(x), d, d)), np.tile(np.eye(d), (len(x), 1, 1))
    state = [spv.to_device(each.astype(np.float32)) for each in start]
    grid, colours = spv.zeros((cells,) * d + (d + 1,)), 600 * x[:, [0, 1, -1]] - 110
    for frame in range(5):
        across, up = (state[0].numpy() @ [[160, 0], [0, 160], [36, 36]][:d]).astype(int).T
        for right, down in np.ndindex(d, d):
            picture[d - 2, 196 - up + down, frame, across + right] = colours
        for _ in range(130):
            STEP[d](*state, grid)
Image.fromarray(picture.reshape(400, 1000, 3)).save("material_point.png")
