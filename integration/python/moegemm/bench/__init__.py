"""`python -m moegemm.bench`: vLLM's MoE layer on moegemm, beside each of vLLM's own backends."""
