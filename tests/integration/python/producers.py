"""Writes a small model's checkpoint as each producer of quantized ones lays it out."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from compressed_tensors.compressors import pack_to_int32, unpack_from_int32
from compressed_tensors.quantization import QuantizationArgs
from compressed_tensors.quantization import dequantize as compressed_dequantize
from models import make_model
from reference import E4M3, dequantize, dequantize_mxfp4, e2m1, random_mxfp4
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from moegemm import ops
from moegemm.ops import WHOLE

FILE = "model.safetensors"
EXPERTS = r".*\.experts\.\d+\.\w+"  # The names of their linear layers.
GRANITE_PARTS = {"input_linear": ["gate_proj", "up_proj"], "output_linear": ["down_proj"]}


class Producer(NamedTuple):
    config: dict
    # From a weight to the tensors of its linear layer, and the weight that those stand for.
    quantize: Callable[..., tuple[dict[str, Tensor], Tensor]]
    reorders: bool = False  # It then also takes a shuffle of the columns.


def bytewise(scale_name, block, dtype=E4M3, scale_type=torch.bfloat16, static_name=None):
    def quantize(weight):
        values, scales = ops.quantize_weights(
            weight[None], dtype=dtype, block_n=block[0], block_k=block[1]
        )
        scales = scales * 4 ** torch.rand(scales.shape) / 2  # So that a misplaced one shows.
        values, scales = values[0], scales[0].to(scale_type)
        stands_for = dequantize(values, scales.float(), *block)
        if block == (WHOLE, WHOLE):
            scales = scales.reshape([1] if scale_name == "weight_scale" else [])
        static = {static_name: (1 + torch.rand(1)) / 50} if static_name else {}
        return {"weight": values, scale_name: scales} | static, stands_for

    return quantize


def fp8(block=(128, 128), scale_type=torch.float32, **settings) -> Producer:
    """In DeepSeek's style. Without a `block` there is a scale for each tensor."""
    config = {"quant_method": "fp8", "weight_block_size": block} | settings
    static_name = "activation_scale" if settings.get("activation_scheme") == "static" else None
    block = block or (WHOLE, WHOLE)
    return Producer(config, bytewise("weight_scale_inv", block, E4M3, scale_type, static_name))


def scheme(kind: str, weights: dict, inputs: dict | None, targets=("Linear",)) -> dict:
    common = {"type": kind, "num_bits": 8, "symmetric": True}
    return {
        "targets": list(targets),
        "format": f"{kind}-quantized",
        "weights": common | {"dynamic": False} | weights,
        "input_activations": inputs and common | {"dynamic": True} | inputs,
    }


def compressed_config(*schemes: dict) -> dict:
    return {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": schemes[0]["format"],
        "config_groups": {f"group_{index}": each for index, each in enumerate(schemes)},
    }


def compressed(kind, weights, inputs, scale_type=torch.bfloat16) -> Producer:
    """As llm-compressor writes 8-bit weights. `weights` is a block's size, or a strategy."""
    block = {"channel": (1, WHOLE), "tensor": (WHOLE, WHOLE)}.get(weights, (weights, weights))
    blocks = {"strategy": "block", "block_structure": list(block)}
    strategy = {"strategy": weights} if isinstance(weights, str) else blocks
    arguments = {
        None: None,
        "token": {"strategy": "token"},
        "static": {"strategy": "tensor", "dynamic": False},
        "asymmetric": {"strategy": "token", "symmetric": False},
    }.get(inputs, {"strategy": "group", "group_size": inputs})
    dtype = E4M3 if kind == "float" else torch.int8
    static_name = "input_scale" if inputs == "static" else None
    return Producer(
        compressed_config(scheme(kind, strategy, arguments)),
        bytewise("weight_scale", block, dtype, scale_type, static_name),
    )


def compressed_mxfp4(inputs: dict | None) -> Producer:
    def quantize(weight):
        values, scales = random_mxfp4(1, *weight.shape)
        tensors = {"weight_packed": values[0], "weight_scale": scales[0].view(torch.uint8)}
        return tensors, dequantize_mxfp4(values, scales)[0]

    weights = {"num_bits": 4, "strategy": "group", "group_size": 32}
    return _of_experts("mxfp4-pack-quantized", "float", weights, inputs, quantize)


def compressed_nvfp4() -> Producer:
    def quantize(weight):
        n, k = weight.shape
        values = torch.randint(256, (n, k // 2), dtype=torch.uint8)
        scales = (50 + 100 * torch.rand(n, k // 16)).to(E4M3)
        divisor = 300 * (0.5 + torch.rand(1) / 2) / weight.float().std()
        tensors = {"weight_packed": values, "weight_scale": scales, "weight_global_scale": divisor}
        stands_for = dequantize(e2m1(values), scales, group=16) / divisor
        return tensors | {"input_global_scale": torch.rand(1)}, stands_for

    weights = {"num_bits": 4, "strategy": "tensor_group", "group_size": 16}
    inputs = weights | {"dynamic": "local"}
    return _of_experts("nvfp4-pack-quantized", "float", weights, inputs, quantize)


def compressed_int4(group: int | None, symmetric=True) -> Producer:
    """By the packer of compressed-tensors itself. Without a `group`, a channel has one scale."""

    def quantize(weight):
        n, k = weight.shape
        codes = torch.randint(-8, 8, (n, k), dtype=torch.int8)
        scales = ((0.5 + torch.rand(n, k // (group or k))) * weight.std() / 5).bfloat16()
        zeros = torch.randint(-3, 4, scales.shape, dtype=torch.int8) * (not symmetric)
        tensors = {
            "weight_packed": pack_to_int32(codes, 4),
            "weight_scale": scales,
            "weight_shape": torch.tensor([n, k]),
        }
        if not symmetric:
            tensors["weight_zero_point"] = pack_to_int32(zeros, 4, packed_dim=0).contiguous()
        levels = codes - zeros.repeat_interleave(group or k, 1)
        return tensors, dequantize(levels, scales, group=group or k)

    strategy = {"strategy": "group", "group_size": group} if group else {"strategy": "channel"}
    weights = {"num_bits": 4, "symmetric": symmetric} | strategy
    return _of_experts("pack-quantized", "int", weights, None, quantize)


def reads_actorder() -> bool:
    """Newer releases of compressed-tensors refuse a config that reorders groups."""
    try:
        return bool(QuantizationArgs(num_bits=4, group_size=32, actorder="group"))
    except ValueError:
        return False


def compressed_reordered_int4(group: int, symmetric=True) -> Producer:
    """What its tensors stand for is by the decoder of compressed-tensors itself."""
    config, in_order, _ = compressed_int4(group, symmetric)
    weights = config["config_groups"]["group_0"]["weights"]
    weights["actorder"] = "group"

    def quantize(weight, shuffle):
        tensors, _ = in_order(weight)
        scales, groups = tensors["weight_scale"], (shuffle // group).int()
        codes = unpack_from_int32(tensors["weight_packed"], 4, weight.shape)
        zeros = tensors.get("weight_zero_point")
        zeros = None if symmetric else unpack_from_int32(zeros, 4, scales.shape, packed_dim=0)
        arguments = QuantizationArgs(**weights)
        stands_for = compressed_dequantize(codes, scales.float(), zeros, arguments, g_idx=groups)
        return tensors | {"weight_g_idx": groups}, stands_for

    return Producer(config, quantize, reorders=True)


def _of_experts(format: str, kind: str, weights: dict, inputs: dict | None, quantize) -> Producer:
    only = scheme(kind, weights, inputs, [f"re:{EXPERTS}_proj"])
    return Producer(compressed_config(only | {"format": format}), quantize)


def edit_config(folder: Path, change: Callable[[dict], object]) -> None:
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def edit_tensors(folder: Path, change: Callable[[dict], object]) -> None:
    tensors = {key: tensor.clone() for key, tensor in load_file(folder / FILE).items()}
    change(tensors)
    save_file(tensors, folder / FILE)


def write(folder: Path, producer: Producer, model: nn.Module | str, targets=EXPERTS) -> nn.Module:
    """Quantizes the linear layers that `targets` match. Returns the model that they stand for."""
    model = make_model(model) if isinstance(model, str) else model
    model.save_pretrained(folder / "bf16")
    model.save_pretrained(folder)
    quantized, plain, left, shuffles = {}, {}, [], {}
    for key, tensor in load_file(folder / "bf16" / FILE).items():
        tensor = tensor.clone()
        for name, weight in _linears(key, tensor):
            if weight.ndim == 2 and re.fullmatch(targets, name):
                shuffle = [_shuffle(name, weight, shuffles)] if producer.reorders else []
                tensors, stands_for = producer.quantize(weight, *shuffle)
                quantized |= {f"{name}.{leaf}": t for leaf, t in tensors.items()}
                weight.copy_(stands_for)
            else:
                quantized[f"{name}.weight" if key.endswith(".weight") else key] = weight.clone()
                left += [name] * (".experts." in name)
        plain[key] = tensor
    save_file(quantized, folder / FILE)
    save_file(plain, folder / "bf16" / FILE)

    linears = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    left += [name for name in linears if not re.fullmatch(targets, name)]
    field = "modules_to_not_convert" if producer.config["quant_method"] == "fp8" else "ignore"
    edit_config(folder, lambda c: c.update(quantization_config=producer.config | {field: left}))
    return type(model).from_pretrained(folder / "bf16", experts_implementation="eager")


def _shuffle(name: str, weight: Tensor, drawn: dict) -> Tensor:
    """An expert's gate and up see the same inputs, and so get the same."""
    return drawn.setdefault(name.replace("gate_proj", "up_proj"), torch.randperm(weight.shape[1]))


def _linears(key: str, tensor: Tensor) -> list[tuple[str, Tensor]]:
    """Views of `tensor`. llm-compressor splits Granite's experts into linear layers."""
    name = key.removesuffix(".weight")
    layer, _, last = name.rpartition(".")
    if not (parts := GRANITE_PARTS.get(last)):
        return [(name, tensor)]
    return [
        (f"{layer}.experts.{expert}.{part}", weight)
        for expert, matrix in enumerate(tensor)
        for part, weight in zip(parts, matrix.chunk(len(parts)), strict=True)
    ]


def write_gpt_oss(folder: Path) -> nn.Module:
    """In the layout of its official checkpoints. Returns the model that this stands for."""
    model = make_model("gpt_oss")
    model.save_pretrained(folder)

    def quantize(tensors):
        for name, weights in model.named_parameters():
            if name.endswith("_proj") and ".experts." in name:
                experts, k, n = tensors.pop(name).shape
                values, scales = random_mxfp4(experts, n, k)
                tensors[f"{name}_blocks"] = values.view(experts, n, k // 32, 16)
                tensors[f"{name}_scales"] = scales.view(torch.uint8)
                weights.data.copy_(dequantize_mxfp4(values, scales).mT)

    edit_tensors(folder, quantize)
    edit_config(folder, lambda c: c.update(quantization_config={"quant_method": "mxfp4"}))
    model.set_experts_implementation("eager")
    return model
