"""DeepSeek-V4 with FP4 experts, loaded from a seeded checkpoint."""

import copy
import gc
import json
import os
import weakref
from datetime import timedelta
from pathlib import Path

import accelerate
import pytest
import torch
import torch.distributed as dist
import transformers
from models import (
    LOGIT_TOLERANCE,
    assert_agrees_with_stock,
    assert_generate_follows_the_logits,
    batch,
    experts_of,
    load,
    load_quantized,
    logits,
    make_model,
)
from reference import (
    assert_same_bits,
    assert_same_bytes,
    dequantize_mxfp4,
    random_mxfp4,
)
from safetensors.torch import load_file, save_file
from torch import nn
from transformers.distributed import DistributedConfig
from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS

from moegemm import MoegemmError

CPU = torch.device("cpu")
FILE = "model.safetensors"
SCALE_NAMES = ("scale", "weight_scale_inv")  # DeepSeek-V4's, and the usual one.


def of_experts(tensors: dict) -> dict:
    return {name: tensor for name, tensor in tensors.items() if ".experts." in name}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Holds a checkpoint for each name of the scales, and "bf16" with the weights dequantized."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("v4")
    model = make_model("deepseek_v4")
    model.save_pretrained(folder / "bf16")
    tensors = load_file(folder / "bf16" / FILE)
    fp4 = {name: random_mxfp4(1, *tensor.shape) for name, tensor in of_experts(tensors).items()}
    tensors |= {name: dequantize_mxfp4(*pair)[0].bfloat16() for name, pair in fp4.items()}
    save_file(tensors, folder / "bf16" / FILE)

    # Stock FP8 linears would download a kernel.
    linears = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    quantization = {"quant_method": "fp8", "scale_fmt": "ue8m0", "modules_to_not_convert": linears}
    config = json.loads((folder / "bf16/config.json").read_text())
    config |= {"expert_dtype": "fp4", "quantization_config": quantization}
    for scale_name in SCALE_NAMES:
        (folder / scale_name).mkdir()
        (folder / scale_name / "config.json").write_text(json.dumps(config))
        values = {name: pair[0][0].view(torch.int8) for name, pair in fp4.items()}
        scales = {name.removesuffix("weight") + scale_name: p[1][0] for name, p in fp4.items()}
        save_file(tensors | values | scales, folder / scale_name / FILE)
    return folder


@pytest.fixture
def model(folder: Path, device: torch.device) -> nn.Module:
    return load_quantized(folder / "scale", device)


@pytest.fixture
def experts(folder: Path) -> nn.Module:
    return load_quantized(folder / "scale", CPU).model.layers[0].mlp.experts


def assert_same_tensors(actual: dict, expected: dict) -> None:
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert_same_bytes(actual[name], tensor)


def test_logits_agree_with_the_stock_experts(model, folder, device):
    stock = load(folder / "bf16", experts_implementation="eager", device_map=device.type)
    assert_agrees_with_stock(model, stock, device)


def test_generate_follows_the_logits(model):
    assert_generate_follows_the_logits(model)


@pytest.mark.parametrize("scale_name", SCALE_NAMES)
def test_a_packed_model_saves_the_checkpoint_that_it_loaded(scale_name, folder, device, tmp_path):
    # With or without moegemm, this release loses such scales as it restores their names.
    as_loaded = not (transformers.__version__.startswith("5.17.") and scale_name == "scale")
    model = load_quantized(folder / scale_name, device)
    unpacked, expected = model.state_dict(), logits(model)
    model.save_pretrained(tmp_path, save_original_format=as_loaded)
    assert_same_bits(logits(model), expected)
    loaded = load_quantized(tmp_path, device)
    assert_same_tensors(of_experts(loaded.state_dict()), of_experts(unpacked))
    if not as_loaded:  # Under its own names, it loads a few small tensors as FP32.
        state = {name: t.to(unpacked[name].dtype) for name, t in loaded.state_dict().items()}
        loaded.load_state_dict(state, assign=True)
    assert_same_bits(logits(loaded), expected)
    if as_loaded:
        saved, original = load_file(tmp_path / FILE), load_file(folder / scale_name / FILE)
        assert_same_tensors(of_experts(saved), of_experts(original))


def test_no_second_copy_of_the_weights_is_kept(model):
    modules = experts_of(model).values()
    before = [weakref.ref(p) for experts in modules for p in experts.parameters()]
    nbytes = sum(p().nbytes for p in before)
    logits(model)
    model.state_dict()
    gc.collect()
    assert [p() for p in before] == [None] * 8
    held = [t for experts in modules for t in (*experts.parameters(), *experts.buffers())]
    assert nbytes <= sum(t.nbytes for t in held) < 1.02 * nbytes


def test_a_state_dict_is_loaded_into_packed_experts(experts):
    input, ids, weights = batch()
    with torch.inference_mode():
        expected = experts(input, 3 - ids, weights)
    state = experts.state_dict()
    experts.load_state_dict({name: tensor[[3, 2, 1, 0]] for name, tensor in state.items()})
    assert_same_bits(experts(input, ids, weights), expected)


def test_a_copy_has_weights_of_its_own(experts):
    inputs = batch()
    expected = experts(*inputs)
    twin = copy.deepcopy(experts)
    twin.load_state_dict({"down_proj": twin.state_dict()["down_proj"].zero_()}, strict=False)
    assert not twin(*inputs).any()
    assert_same_bits(experts(*inputs), expected)


def test_another_implementation_finds_the_parameters_again(experts, monkeypatch):
    """The stock ones need a GPU or a download for FP4."""
    before, inputs = dict(experts.named_parameters()), batch()
    experts(*inputs)
    other = {"grouped_mm": lambda module, *_: dict(module.named_parameters())}
    monkeypatch.setattr(ALL_FP8_EXPERTS_FUNCTIONS, "_local_mapping", other)
    experts.config._experts_implementation = "grouped_mm"
    assert_same_tensors(experts(*inputs), before)
    assert not list(experts.buffers())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_wider_scales_serve_if_they_are_powers_of_two(experts, dtype):
    inputs = batch()
    expected = copy.deepcopy(experts)(*inputs)
    state = experts.to(dtype).state_dict()
    state["down_proj_scale_inv"][1, 2, 3] *= 3
    with pytest.raises(MoegemmError, match="down_proj_scale_inv holds more than powers of two"):
        experts(*inputs)
    assert_same_tensors(experts.state_dict(), state)
    state["down_proj_scale_inv"][1, 2, 3] /= 3
    assert_same_bits(experts(*inputs), expected)
    assert_same_tensors(experts.state_dict(), state)


def test_offloaded_experts_are_packed_for_each_call(experts):
    inputs = batch()
    expected = copy.deepcopy(experts)(*inputs)
    accelerate.cpu_offload(experts, CPU)
    for _ in range(2):
        with pytest.warns(UserWarning, match="on every call"):
            assert_same_bits(experts(*inputs), expected)
        assert experts.down_proj.is_meta


def run_rank(rank: int, checkpoint: Path, results: Path) -> None:
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}
    store = dist.FileStore(str(results / "store"), 2)
    dist.init_process_group("gloo", None, timedelta(minutes=2), 2, rank, store)
    newer = hasattr(DistributedConfig, "ep_size")
    parallel = {"ep_size": 2, "tp_plan": {}} if newer else {"enable_expert_parallel": True}
    model = load_quantized(checkpoint, None, distributed_config=DistributedConfig(2, **parallel))
    before = list(model.parameters())
    with pytest.warns(UserWarning, match="on every call"):
        torch.save(logits(model), results / f"{rank}.pt")
    assert all(a is b for a, b in zip(model.parameters(), before, strict=True))
    dist.destroy_process_group()


def test_two_ranks_agree_with_one_and_keep_their_shards(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torch.multiprocessing.spawn(run_rank, (folder / "scale", tmp_path), nprocs=2)
    expected = logits(load_quantized(folder / "scale", CPU))
    for rank in range(2):
        errors = (torch.load(tmp_path / f"{rank}.pt") - expected).norm(dim=-1)
        assert (errors / expected.norm(dim=-1)).quantile(0.85) <= LOGIT_TOLERANCE / 2


def test_packed_experts_compile_as_one_graph(experts):
    inputs = batch()
    with pytest.raises(RuntimeError, match="packs FP4 weights in an eager call"):
        torch.compile(experts, fullgraph=True, backend="aot_eager")(*inputs)
    torch.compiler.reset()
    first = torch.compile(experts, backend="aot_eager")(*inputs)
    torch.compiler.reset()
    assert_same_bits(torch.compile(experts, fullgraph=True, backend="aot_eager")(*inputs), first)
    assert_same_bits(experts(*inputs), first)


def test_a_cuda_graph_is_captured_after_the_first_call(experts, cuda):
    experts, inputs = experts.to(cuda), batch(cuda)
    with pytest.raises(MoegemmError, match="Run it once"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        experts(inputs[0] * 2, *inputs[1:])
    expected = experts(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = experts(*inputs)
    graph.replay()
    assert_same_bits(output, expected)
