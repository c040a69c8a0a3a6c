"""Speed and memory. Run `python -m benchmarks` from the checkout; name some of them to run only those."""
