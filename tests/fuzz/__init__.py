"""What the fuzzer runs: tools/fuzz.py for minutes, and test_fuzz.py for a moment."""
