"""DeepSeek-V4 with FP4 experts, loaded from a seeded checkpoint."""

import copy
import gc
import json
import shutil
import weakref
from collections import ChainMap
from pathlib import Path
from unittest import mock

import accelerate
import pytest
import torch
import torch.distributed as dist
from models import (
    assert_agrees_with_stock,
    assert_generate_follows_the_logits,
    assert_ranks_agree,
    assert_same_tensors,
    batch,
    experts_of,
    join_two_ranks,
    load,
    load_quantized,
    logits,
    make_model,
    of_experts,
)
from reference import (
    assert_same_bits,
    assert_same_bytes,
    dequantize_mxfp4,
    random_mxfp4,
)
from safetensors.torch import load_file, save_file
from torch import nn
from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS
from transformers.quantizers.auto import AUTO_QUANTIZER_MAPPING
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

from moegemm import MoegemmError
from moegemm.ops import packing

CPU = torch.device("cpu")
FILE = "model.safetensors"
SCALE_NAMES = ("scale", "weight_scale_inv")  # DeepSeek-V4's, and the usual one.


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

    # On a GPU, stock FP8 linears would download a kernel.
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


def assert_saved_as_loaded(saved: Path, original: Path) -> None:
    assert_same_tensors(*(of_experts(load_file(each / FILE)) for each in (saved, original)))


def counting_packs():
    return mock.patch.object(packing, "pack_mxfp4", wraps=packing.pack_mxfp4)


def test_logits_agree_with_the_stock_experts(model, folder, device):
    stock = load(folder / "bf16", experts_implementation="eager", device_map=device.type)
    assert_agrees_with_stock(model, stock, device)


def test_generate_follows_the_logits(model):
    assert_generate_follows_the_logits(model)


@pytest.mark.parametrize("scale_name", SCALE_NAMES)
def test_a_packed_model_saves_the_checkpoint_that_it_loaded(scale_name, folder, device, tmp_path):
    model = load_quantized(folder / scale_name, device)
    expected = logits(model)
    model.save_pretrained(tmp_path)
    assert_same_bits(logits(model), expected)
    assert_same_bits(logits(load_quantized(tmp_path, device)), expected)
    assert_saved_as_loaded(tmp_path, folder / scale_name)


def test_experts_that_transformers_loaded_keep_their_scales_too(folder, tmp_path, monkeypatch):
    monkeypatch.setitem(AUTO_QUANTIZER_MAPPING, "fp8", FineGrainedFP8HfQuantizer)
    monkeypatch.setattr(FineGrainedFP8HfQuantizer, "validate_environment", lambda *_, **__: None)
    model = load(folder / "scale")
    expected = logits(load_quantized(folder / "scale", CPU))
    model.set_experts_implementation("moegemm")
    assert_same_bits(logits(model), expected)
    model.save_pretrained(tmp_path)
    assert_saved_as_loaded(tmp_path, folder / "scale")


def test_blocks_of_32_and_an_expert_dtype_beside_them_change_nothing(folder, tmp_path):
    """As DeepSeek-V4.1 has them."""
    config = json.loads((folder / "scale/config.json").read_text())
    moved = {"expert_dtype": config.pop("expert_dtype"), "weight_block_size": [32, 32]}
    config["quantization_config"] |= moved
    (tmp_path / "config.json").write_text(json.dumps(config))
    shutil.copy(folder / "scale" / FILE, tmp_path)
    assert_same_bits(*(logits(load_quantized(each, CPU)) for each in (tmp_path, folder / "scale")))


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
    with pytest.raises(MoegemmError, match="scales hold more than powers of two"):
        experts(*inputs)
    assert_same_tensors(experts.state_dict(), state)
    state["down_proj_scale_inv"][1, 2, 3] /= 3
    assert_same_bits(experts(*inputs), expected)
    assert_same_tensors(experts.state_dict(), state)


def test_offloaded_experts_are_packed_once_and_held_once(experts):
    inputs, state = batch(), copy.deepcopy(experts.state_dict())
    expected = copy.deepcopy(experts)(*inputs)
    accelerate.cpu_offload(experts, CPU)
    offloaded = experts._hf_hook.hooks[-1].weights_map
    with counting_packs() as pack:
        for _ in range(3):
            assert_same_bits(experts(*inputs), expected)
    assert pack.call_count == 2
    assert not list(offloaded)
    assert_same_tensors(experts.state_dict(), state)

    experts.load_state_dict({}, strict=False)
    assert experts.down_proj.is_meta
    assert_same_tensors(dict(offloaded), state)
    assert_same_bits(experts(*inputs), expected)


def experts_on_disk(module: nn.Module, place: int | str, path: str = "") -> dict:
    """A device map, with all else at `place`."""
    if path.endswith(".experts") or not experts_of(nn.ModuleDict({"holder": module})):
        return {path: "disk" if path.endswith(".experts") else place}
    maps = (
        experts_on_disk(child, place, f"{path}.{name}".lstrip("."))
        for name, child in module.named_children()
    )
    return dict(ChainMap(*maps))


@pytest.mark.filterwarnings("ignore:Attempting to save")
def test_experts_on_disk_are_packed_once_and_saved(folder, device, tmp_path):
    whole = load_quantized(folder / "scale", device)
    places = experts_on_disk(whole, 0 if device.type == "cuda" else "cpu")
    settings = {"device_map": places, "offload_folder": tmp_path / "offload"}
    model, expected = load_quantized(folder / "scale", None, **settings), logits(whole)
    with counting_packs() as pack:
        for _ in range(2):
            assert_same_bits(logits(model), expected)
    assert pack.call_count == 4
    model.save_pretrained(tmp_path / "saved")
    assert_same_bits(logits(load_quantized(tmp_path / "saved", device)), expected)


def run_rank(rank: int, checkpoint: Path, results: Path) -> None:
    model = load_quantized(checkpoint, None, distributed_config=join_two_ranks(rank, results))
    before = of_experts(model.state_dict())
    with counting_packs() as pack:
        torch.save([logits(model), logits(model)], results / f"{rank}.pt")
    assert pack.call_count == 4
    after = of_experts(model.state_dict())
    for name, shard in before.items():
        assert (after[name].placements, after[name].shape) == (shard.placements, shard.shape)
        assert_same_bytes(after[name].to_local(), shard.to_local())
    dist.destroy_process_group()


def test_two_ranks_agree_with_one_and_pack_their_shards_once(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torch.multiprocessing.spawn(run_rank, (folder / "scale", tmp_path), nprocs=2)
    expected = logits(load_quantized(folder / "scale", CPU))
    for rank in range(2):
        first, second = torch.load(tmp_path / f"{rank}.pt")
        assert_same_bits(second, first)
        assert_ranks_agree(first, expected)


def test_packed_experts_compile_as_one_graph(experts):
    inputs = batch()
    with pytest.raises(RuntimeError, match="packs 4-bit weights in an eager call"):
        torch.compile(experts, fullgraph=True, backend="aot_eager")(*inputs)
    torch.compiler.reset()
    first = torch.compile(experts, backend="aot_eager")(*inputs)
    torch.compiler.reset()
    assert_same_bits(torch.compile(experts, fullgraph=True, backend="aot_eager")(*inputs), first)
    assert_same_bits(experts(*inputs), first)


def test_a_cuda_graph_is_captured_after_the_first_call(experts, cuda):
    experts, inputs = experts.to(cuda), batch(cuda)
    with (
        pytest.raises(MoegemmError, match="Run the model once"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        experts(inputs[0] * 2, *inputs[1:])
    expected = experts(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = experts(*inputs)
    graph.replay()
    assert_same_bits(output, expected)
