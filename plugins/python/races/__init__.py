"""The `races` pass: makes `a[i] += x` count every invocation's part, and rejects definite races."""
