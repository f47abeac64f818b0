"""The adapter for transformers. `moegemm.register` and `moegemm.quantize_experts` lead here."""


def register() -> None:
    from . import forward, loading, saving

    forward.register()
    loading.register()
    saving.register()
