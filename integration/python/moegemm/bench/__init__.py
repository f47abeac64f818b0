"""`python -m moegemm.bench`: a runtime's MoE layer on moegemm, beside each of its own backends."""
