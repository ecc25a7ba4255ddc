"""Walks a function's syntax tree, inlining its helpers, and builds SSA form as it goes."""
