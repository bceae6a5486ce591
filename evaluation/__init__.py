"""The benchmarks behind `codeact eval`, and the code that runs and grades them."""
