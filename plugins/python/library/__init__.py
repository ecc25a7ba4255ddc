"""Operations that are written in the kernel language itself. These are compiled, never run."""
