"""vLLM as the benchmark's runtime. Only `backends` can be imported without it."""
