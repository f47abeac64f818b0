"""What the adapters share, above all those for vLLM and SGLang. Nothing here imports a runtime."""
