"""`load` and `kernel`: each finds a whole, fresh artifact. Only here is the builder imported."""
