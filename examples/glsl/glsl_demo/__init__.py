"""Two shaders, shipped in a pure wheel."""

import spvbuild as spv

saxpy = spv.load("glsl_demo", "shaders/saxpy")
blur = spv.load("glsl_demo", "shaders/blur")
