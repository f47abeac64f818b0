"""INT4 checkpoints of compressed-tensors with `actorder` by group, through `from_pretrained`."""

import copy

import accelerate
import pytest
import torch
from models import (
    assert_logits_close,
    assert_same_tensors,
    batch,
    experts_of,
    load_quantized,
    logits,
    of_experts,
)
from producers import FILE, compressed_reordered_int4, edit_tensors, reads_actorder, write
from reference import assert_same_bits
from safetensors.torch import load_file

from moegemm import MoegemmError

if not reads_actorder():
    pytest.skip("this release of compressed-tensors refuses them", allow_module_level=True)

CPU = torch.device("cpu")
FP32_DISTANCE = 0.007
WITH_ZERO_POINTS = compressed_reordered_int4(32, symmetric=False)


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, WITH_ZERO_POINTS, "qwen3_moe")
    return tmp_path


def first_experts(model):
    return next(iter(experts_of(model).values()))


@pytest.mark.parametrize(
    ("producer", "family"),
    [
        (compressed_reordered_int4(64), "granitemoe"),
        (WITH_ZERO_POINTS, "qwen3_moe"),
        (WITH_ZERO_POINTS, "nemotron_h"),  # It has no gate.
    ],
    ids=["symmetric", "zero points", "no gate"],
)
def test_it_runs_as_its_producer_decodes_it_and_saves_as_stored(producer, family, device, tmp_path):
    stock = write(tmp_path, producer, family).to(device)
    model, (input, ids, shares) = load_quantized(tmp_path, device), batch(device)
    assert "in reordered groups of" in str(first_experts(model).moegemm.recipe)
    exact = copy.deepcopy(first_experts(stock)).float()(input.float(), ids, shares)
    assert (first_experts(model)(input, ids, shares) - exact).norm() < FP32_DISTANCE * exact.norm()
    assert_logits_close(model, stock)
    model.save_pretrained(tmp_path / "again")
    assert_same_tensors(*(of_experts(load_file(f / FILE)) for f in (tmp_path / "again", tmp_path)))


def test_another_state_brings_its_own_order(folder):
    write(folder / "other", WITH_ZERO_POINTS, "qwen3_moe")
    experts, other = (first_experts(load_quantized(f, CPU)) for f in (folder, folder / "other"))
    inputs = batch()
    assert not torch.equal(experts(*inputs), other(*inputs))
    assert not torch.equal(experts.moegemm_input_order, other.moegemm_input_order)
    experts.load_state_dict(other.state_dict())
    assert_same_bits(experts(*inputs), other(*inputs))


def test_offloaded_experts_give_the_same_bits_and_state(folder):
    experts, inputs = first_experts(load_quantized(folder, CPU)), batch()
    state, expected = copy.deepcopy(experts.state_dict()), copy.deepcopy(experts)(*inputs)
    accelerate.cpu_offload(experts, CPU)
    for _ in range(2):
        assert_same_bits(experts(*inputs), expected)
    for name in ("gate_up_proj_packed", "gate_up_proj_scale", "down_proj_packed"):
        assert torch.equal(experts.state_dict()[name], state[name])


def test_packed_experts_compile_as_one_graph(folder, device):
    experts, inputs = first_experts(load_quantized(folder, device)), batch(device)
    eager = experts(*inputs)
    assert_same_bits(torch.compile(experts, fullgraph=True, backend="aot_eager")(*inputs), eager)


@pytest.mark.parametrize(
    ("ending", "spoil", "message"),
    [
        ("2.up_proj.weight_g_idx", lambda t: t.flip(0), "gate and up have different g_idx"),
        ("2.down_proj.weight_g_idx", lambda t: t.clamp(min=1), "each group 32 columns"),
        ("down_proj.weight_g_idx", lambda t: t[:128], r"down_proj_g_idx is \[4, 128\].* 256 col"),
        ("g_idx", None, "gate_up_proj has no g_idx"),
    ],
)
def test_groups_that_cannot_be_sorted_are_refused(ending, spoil, message, folder):
    def change(tensors):
        for key in [key for key in tensors if key.endswith(ending)]:
            tensor = tensors.pop(key)
            tensors |= {key: spoil(tensor)} if spoil else {}

    edit_tensors(folder, change)
    with pytest.raises(MoegemmError, match=f"moegemm cannot run Qwen3MoeExperts, since.*{message}"):
        logits(load_quantized(folder, CPU))
