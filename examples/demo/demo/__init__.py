"""Two shaders, shipped in a pure wheel."""

import spvbuild as spv

saxpy = spv.load("demo", "shaders/saxpy")
blur = spv.load("demo", "shaders/blur")
