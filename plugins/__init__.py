"""The front ends and passes that come with spvbuild; each is an ordinary plugin."""
