"""What the tests tell vLLM, on any platform."""

OFFLINE = {
    "MOEGEMM_VLLM": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
PER_TOKEN = {"num_bits": 8, "strategy": "token", "dynamic": True}
NVFP4 = {"type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 16}
MODELOPT_NVFP4 = {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16}


def compressed(form: str, weights: dict, inputs: dict | None = None) -> dict:
    """A config of compressed-tensors that quantizes only routed experts."""
    scheme = {"targets": [r"re:.*\.experts\..*"], "weights": weights, "input_activations": inputs}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": {"0": scheme}}


def compressed_fp8(weights: dict, inputs: dict) -> dict:
    fp8 = {"type": "float", "num_bits": 8}
    return compressed("float-quantized", fp8 | weights, fp8 | inputs)


def compressed_mxfp4(inputs: dict | None = None) -> dict:
    weights = {"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32}
    return compressed("mxfp4-pack-quantized", weights | {"scale_dtype": "torch.uint8"}, inputs)


def compressed_nvfp4(inputs: dict | None = None) -> dict:
    return compressed("nvfp4-pack-quantized", NVFP4, inputs)


def compressed_integers(bits: int, group: int | None, **more) -> dict:
    scales = {"strategy": "group", "group_size": group} if group else {"strategy": "channel"}
    return compressed("pack-quantized", {"type": "int", "num_bits": bits} | scales | more)


def compressed_mxfp8(**more) -> dict:
    weights = {"type": "float", "num_bits": 8, "strategy": "group", "group_size": 32}
    return compressed("mxfp8-quantized", weights | more)


def compressed_w4a8() -> dict:
    weights = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 128}
    return compressed("pack-quantized", weights, {"type": "float"} | PER_TOKEN)


def gptq(bits: int, group: int) -> dict:
    sizes = {"bits": bits, "group_size": group}
    return {"quant_method": "gptq", "desc_act": False, "sym": True} | sizes


def asking_for(activation: str | None) -> dict:
    """Engine arguments, as --quantization-config.moe.activation sets them."""
    return {"quantization_config": {"moe": {"activation": activation}}}
