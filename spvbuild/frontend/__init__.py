"""What front ends for C-like shader languages share."""
