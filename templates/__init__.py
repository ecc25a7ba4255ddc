"""What `spvbuild new` copies."""
