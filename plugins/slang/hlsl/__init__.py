"""The HLSL front end: Slang's compiler, with the interface that glslang gives a shader."""
