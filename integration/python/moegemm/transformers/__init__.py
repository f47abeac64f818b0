"""The adapter for transformers. `moegemm.register` and `moegemm.quantize_experts` lead here."""
