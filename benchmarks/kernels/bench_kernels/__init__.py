"""The shaders that the benchmarks launch, installed from a wheel."""
