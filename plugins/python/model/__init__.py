"""What the compiler knows about values, types and memory, and the SPIR-V that each becomes."""
