"""Checkpoints of each kind, loaded through `from_pretrained`."""

import copy
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import transformers
from models import (
    EXPERTS_TOLERANCE,
    FAMILIES,
    SIZES,
    assert_agrees_with_stock,
    assert_logits_close,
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
from producers import (
    EXPERTS,
    FILE,
    compressed,
    compressed_config,
    compressed_int4,
    compressed_mxfp4,
    compressed_nvfp4,
    compressed_reordered_int4,
    edit_config,
    edit_tensors,
    fp8,
    reads_actorder,
    scheme,
    write,
    write_gpt_oss,
)
from reference import E8M0, assert_rows_close, assert_same_bits
from safetensors.torch import load_file
from torch import nn
from transformers.integrations.finegrained_fp8 import FP8Experts

import moegemm
from moegemm import MoegemmError

CPU = torch.device("cpu")
WITH_ATTENTION = rf"{EXPERTS}|.*self_attn\.\w_proj"
GROUPS = "FP8 inputs in groups of"
# A producer, a model with its changes, and how moegemm says that it runs them.
KINDS = {
    "fp8 by 64": (fp8((64, 64), torch.float16), "mixtral", {}, f"64x64 blocks and {GROUPS} 64"),
    "fp8 by 32": (fp8((32, 32), torch.float64), "mixtral", {}, f"32x32 blocks and {GROUPS} 32"),
    "fp8, I = 192": (fp8(), "mixtral", {"intermediate_size": 192}, "64x64 blocks"),
    "fp8, I = 96": (fp8(), "mixtral", {"intermediate_size": 96}, "32x32 blocks"),
    "fp8, E8M0": (
        fp8(scale_type=E8M0, scale_fmt="ue8m0"),
        "mixtral",
        {"intermediate_size": 192},
        "power-of-two scales",
    ),
    "fp8 by tensor": (fp8(None), "qwen3_moe", {}, f"per tensor and {GROUPS} 128"),
    "fp8, static": (fp8(None, activation_scheme="static"), "mixtral", {}, f"{GROUPS} 128"),
    "fp8, no gate": (fp8(), "nemotron_h", {}, "128x128 blocks"),
    "FP8_BLOCK": (compressed("float", 128, 128), "granitemoe", {}, f"blocks and {GROUPS} 128"),
    "FP8_DYNAMIC": (compressed("float", "channel", "token"), "granitemoe", {}, "per channel"),
    "W8A8": (compressed("int", "channel", "token"), "granitemoe", {}, "INT8 inputs per token"),
    "FP8": (compressed("float", "tensor", "static"), "qwen3_moe", {}, "per tensor"),
    "static W8A8": (
        compressed("int", "tensor", "static", torch.float32),
        "mixtral",
        {},
        "INT8 weights per tensor and INT8 inputs per token",
    ),
    "FP8_DYNAMIC, no gate": (compressed("float", "channel", "token"), "nemotron_h", {}, "channel"),
    "FP8, weights only": (compressed("float", "channel", None), "mixtral", {}, "16-bit inputs"),
    "INT8, weights only": (compressed("int", "channel", None), "mixtral", {}, "16-bit inputs"),
    "MXFP4": (
        compressed_mxfp4({"strategy": "group", "group_size": 32}),
        "deepseek_v3",
        {},
        f"MXFP4 weights and {GROUPS} 32",
    ),
    "NVFP4": (compressed_nvfp4(), "qwen3_moe", {}, "NVFP4 weights and 16-bit inputs"),
    "NVFP4, no gate": (compressed_nvfp4(), "nemotron_h", {}, "NVFP4 weights"),
    "W4A16": (compressed_int4(128), "granitemoe", {}, "groups of 128 and 16-bit inputs"),
    "W4A16 by channel": (compressed_int4(None), "qwen3_moe", {}, "INT4 weights per channel"),
    "W4A16_ASYM": (compressed_int4(32, False), "deepseek_v3", {}, "of 32 with zero points"),
}


def first_experts(model: nn.Module) -> nn.Module:
    return next(iter(experts_of(model).values()))


def saved_experts(folder: Path) -> dict:
    """A scalar is saved as a tensor of one element."""
    return {key: torch.atleast_1d(t) for key, t in of_experts(load_file(folder / FILE)).items()}


@pytest.mark.parametrize("kind", KINDS)
def test_a_checkpoint_runs_and_saves_as_it_is_stored(kind, device, tmp_path):
    producer, family, changes, how = KINDS[kind]
    stock = write(tmp_path, producer, make_model(family, **changes)).to(device)
    model = load_quantized(tmp_path, device)
    assert how in str(first_experts(model).moegemm.recipe)
    assert_agrees_with_stock(model, stock, device)
    model.save_pretrained(tmp_path / "again")
    assert_same_tensors(saved_experts(tmp_path / "again"), saved_experts(tmp_path))
    assert_same_bits(logits(load_quantized(tmp_path / "again", device)), logits(model))


@pytest.mark.parametrize("kind", ["fp8, I = 192", "fp8 by tensor", "W8A8"])
def test_spread_scales_compile_as_one_graph(kind, device, tmp_path):
    producer, family, changes, _ = KINDS[kind]
    write(tmp_path, producer, make_model(family, **changes))
    experts, inputs = first_experts(load_quantized(tmp_path, device)), batch(device)
    compiled = torch.compile(experts, fullgraph=True, backend="aot_eager")
    assert_same_bits(compiled(*inputs), experts(*inputs))


@pytest.mark.parametrize("producer", [fp8(), fp8(None), KINDS["FP8_DYNAMIC"][0]])
def test_quantized_attention_runs_beside_the_experts_on_the_cpu(producer, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    stock = write(tmp_path, producer, "mixtral", WITH_ATTENTION)
    model = load_quantized(tmp_path, CPU)
    assert_logits_close(model, stock)
    model.save_pretrained(tmp_path / "again")
    assert_same_bits(logits(load_quantized(tmp_path / "again", CPU)), logits(model))


@pytest.mark.parametrize(
    ("producer", "family"),
    [(fp8(), "qwen3_moe"), (KINDS["W8A8"][0], "granitemoe"), (KINDS["MXFP4"][0], "mixtral")],
)
@pytest.mark.parametrize("named", ["by its linear layers", "whole"])
def test_a_layer_that_is_left_unquantized_runs_so(producer, family, named, device, tmp_path):
    stock = write(tmp_path, producer, family, rf".*layers\.1{EXPERTS}").to(device)
    if named == "whole":
        names = [name for name, module in stock.named_modules() if isinstance(module, nn.Linear)]
        names += list(experts_of(stock))[:1]
        change = {"modules_to_not_convert" if family == "qwen3_moe" else "ignore": names}
        edit_config(tmp_path, lambda config: config["quantization_config"].update(change))
    model, inputs = load_quantized(tmp_path, device), batch(device)
    assert_rows_close(first_experts(model)(*inputs), first_experts(stock)(*inputs), 2**-6)
    assert_logits_close(model, stock)
    model.save_pretrained(tmp_path / "again")
    assert_same_tensors(saved_experts(tmp_path / "again"), saved_experts(tmp_path))


def test_gpt_oss_keeps_16_bit_inputs_until_fp8_is_asked_for(device, tmp_path):
    stock = write_gpt_oss(tmp_path).to(device)
    model, (input, *routing) = load_quantized(tmp_path, device), batch(device)
    input, ids, shares = (tensor.repeat(3, 1) for tensor in (input, *routing))  # Not few tokens.
    exact = copy.deepcopy(first_experts(stock)).float()(input.float(), ids, shares)

    def distance():
        return (first_experts(model)(input, ids, shares) - exact).norm() / exact.norm()

    assert distance() < 0.007
    model.set_experts_implementation("moegemm_fp8_inputs")
    assert distance() > 0.007
    assert_agrees_with_stock(model, stock, device)
    model.save_pretrained(tmp_path / "again")
    assert_same_tensors(saved_experts(tmp_path / "again"), saved_experts(tmp_path))

    model.set_experts_implementation("eager")
    with pytest.raises(MoegemmError, match='now "eager", which cannot read'):
        logits(model)


def test_scales_are_not_rounded_whatever_the_config_says(tmp_path):
    write(tmp_path, fp8(scale_fmt="ue8m0"), "mixtral")
    model = load_quantized(tmp_path, CPU)
    assert isinstance(first_experts(model), FP8Experts)  # So the implementation can change.
    model.save_pretrained(tmp_path / "again")
    assert_same_tensors(saved_experts(tmp_path / "again"), saved_experts(tmp_path))


def test_transformers_kernels_do_not_get_scales_that_they_would_misread(tmp_path):
    write(tmp_path, fp8(), make_model("mixtral", intermediate_size=96))
    model = load_quantized(tmp_path, CPU)
    model.set_experts_implementation("grouped_mm")
    with pytest.raises(MoegemmError, match="cannot read their quantized weights"):
        logits(model)


def test_a_model_with_several_configs_gets_the_input_scales_of_the_top_one(device, tmp_path):
    text = SIZES | FAMILIES["qwen3_moe"] | {"layer_types": ["full_attention"] * 2}
    text |= {"shared_expert_intermediate_size": 32, "head_dim": 32}
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    config = transformers.Qwen3_5MoeConfig(text_config=text, vision_config=vision)
    model = transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
    write(tmp_path, fp8(scale_fmt="ue8m0"), model)
    moegemm.register()
    loaded = type(model).from_pretrained(
        tmp_path, experts_implementation="moegemm", device_map=device.type
    )
    experts, inputs = first_experts(loaded), batch(device)
    w13, w2 = (
        moegemm.ops.Weights(getattr(experts, name), getattr(experts, f"{name}_scale_inv"))
        for name in ("gate_up_proj", "down_proj")
    )
    options = moegemm.ops.LayerOptions(scale_rounding="power_of_two")
    assert_same_bits(experts(*inputs), moegemm.ops.routed_layer(*inputs, w13, w2, options))
    assert not torch.equal(experts(*inputs), moegemm.ops.routed_layer(*inputs, w13, w2))


def test_each_layer_gets_the_scheme_that_targets_it(tmp_path):
    channel, by = {"strategy": "channel"}, {"strategy": "group", "group_size": 64}
    schemes = (
        scheme("float", channel, {"strategy": "token"}),
        scheme("float", channel, by, [r"re:.*layers\.1\.mlp\.experts"]),
    )
    write(tmp_path, KINDS["FP8_DYNAMIC"][0]._replace(config=compressed_config(*schemes)), "mixtral")
    layers = experts_of(load_quantized(tmp_path, CPU)).values()
    assert [experts.moegemm.recipe.inputs.group for experts in layers] == [128, 64]


@pytest.mark.parametrize(
    ("activation", "gate"),
    [
        ("capped_silu", lambda g, u: nn.functional.silu(g).clamp(max=0.5) * u.clamp(-0.5, 0.5)),
        ("situ", lambda g, u: 0.7 * (g / 0.7).tanh() * g.sigmoid() * 0.9 * (u / 0.9).tanh()),
        ("gelu", lambda g, u: nn.functional.gelu(g) * u),
        ("gelu_tanh", lambda g, u: nn.functional.gelu(g, approximate="tanh") * u),
        ("squared_relu", lambda g, u: g.relu().square() * u),
    ],
)
def test_a_model_keeps_its_own_activation(activation, gate, device, tmp_path, monkeypatch):
    """Also where transformers' FP8 experts would put another in its place."""
    model = make_model("mixtral", swiglu_limit=0.5, mlp_gate_softcap=0.7, mlp_up_softcap=0.9)
    kind = type(first_experts(model))
    monkeypatch.setattr(kind, "_apply_gate", lambda _, rows: gate(*rows.chunk(2, dim=-1)))
    stock = first_experts(write(tmp_path, fp8(), model)).to(device)
    experts, (input, *routing) = first_experts(load_quantized(tmp_path, device)), batch(device)
    assert experts.moegemm.recipe.options.activation == activation
    expected = stock._apply_gate(input @ stock.gate_up_proj[0].T) @ stock.down_proj[0].T
    ids, weights = torch.zeros_like(routing[0][:, :1]), torch.ones_like(routing[1][:, :1])
    assert_rows_close(experts(input, ids, weights), expected, EXPERTS_TOLERANCE)


def renamed(names: dict[str, str]):
    def change(tensors):
        for old, new in names.items():
            for key in [key for key in tensors if old in key]:
                tensors[key.replace(old, new)] = tensors.pop(key)

    return lambda folder: edit_tensors(folder, change)


def test_a_mixtral_loads_under_the_names_that_llm_compressor_gives_it(tmp_path):
    stock = write(tmp_path, KINDS["W8A8"][0], "mixtral")
    renamed({".w1.": ".gate_proj.", ".w3.": ".up_proj.", ".w2.": ".down_proj."})(tmp_path)
    assert_agrees_with_stock(load_quantized(tmp_path, CPU), stock, CPU)


def without(ending: str):
    return lambda folder: edit_tensors(
        folder, lambda tensors: [tensors.pop(key) for key in list(tensors) if key.endswith(ending)]
    )


def with_weights(**changes):
    def change(config):
        config["quantization_config"]["config_groups"]["group_0"]["weights"].update(changes)

    return lambda folder: edit_config(folder, change)


def as_type(dtype: torch.dtype):
    def change(tensors):
        tensors |= {key: t.to(dtype) for key, t in tensors.items() if t.element_size() == 1}

    return lambda folder: edit_tensors(folder, change)


@pytest.mark.parametrize(
    ("producer", "damage", "message"),
    [
        (compressed("int", "channel", "asymmetric"), None, "asymmetric INT8 inputs"),
        (KINDS["W8A8"][0], with_weights(symmetric=False), "zero points"),
        (KINDS["W8A8"][0], as_type(torch.int32), "not MXFP4, NVFP4.*int32"),
        (fp8(), as_type(torch.float8_e5m2), "not MXFP4, NVFP4.*e5m2"),
        (compressed_nvfp4(), without("weight_global_scale"), "gate_up_proj has no global scale"),
        (compressed_int4(32, False), without("zero_point"), "gate_up_proj has no zero point"),
        (compressed_int4(16), with_weights(), "weight_block_k is 16"),
        (compressed_int4(32), with_weights(group_size=64), "not MXFP4, NVFP4.*int32"),
        (fp8(), renamed({".w": ".v"}), "no experts under names that moegemm knows"),
        (fp8(), without("_scale_inv"), "gate_up_proj has no scales"),
        (fp8(), without("3.w3.weight_scale_inv"), "missing or not alike"),
        (fp8(), without("3.w2.weight"), "the model has 4 experts"),
        (fp8(), without("3.w2.weight_scale_inv"), r"down_proj_scale_inv is .* \[3, 2, 2\]"),
    ],
)
def test_other_checkpoints_are_refused_as_they_load(producer, damage, message, tmp_path):
    write(tmp_path, producer, "qwen3_moe" if "pack" in str(producer.config) else "mixtral")
    if damage:
        damage(tmp_path)
    with pytest.raises(MoegemmError, match=message):
        load_quantized(tmp_path, CPU)


def test_another_implementation_loads_as_without_moegemm(tmp_path):
    stock = write(tmp_path, KINDS["FP8_DYNAMIC"][0], "mixtral")
    moegemm.register()
    model = load(tmp_path, experts_implementation="eager")
    assert_same_bits(logits(model), logits(stock))
    model.set_experts_implementation("moegemm")
    with pytest.raises(MoegemmError, match="did not load them quantized"):
        logits(model)


def test_gpt_oss_is_still_dequantized_on_request(tmp_path):
    stock = write_gpt_oss(tmp_path)
    moegemm.register()
    settings = {"quantization_config": transformers.Mxfp4Config(dequantize=True)}
    assert_same_bits(
        logits(load(tmp_path, experts_implementation="eager", **settings)), logits(stock)
    )


def test_a_method_that_transformers_lacks_does_not_run(tmp_path):
    write(tmp_path, fp8(None)._replace(config={"quant_method": "modelopt"}), "mixtral")
    with pytest.raises(MoegemmError, match="did not load them quantized"):
        logits(load_quantized(tmp_path, CPU))


def test_another_implementation_does_not_load_without_the_experts(tmp_path):
    write(tmp_path, KINDS["FP8_DYNAMIC"][0], "granitemoe")
    moegemm.register()
    with pytest.raises(MoegemmError, match=r'without .*experts\.0.*"moegemm" keeps them'):
        load(tmp_path)


def run_rank(rank: int, folders: list[Path], results: Path) -> None:
    config = join_two_ranks(rank, results)
    for folder in folders:
        implementation = {"experts_implementation": "moegemm_fp8_inputs"}
        model = load_quantized(folder, None, distributed_config=copy.copy(config), **implementation)
        assert all(len(p.to_local()) == 2 for p in first_experts(model).parameters())
        torch.save(logits(model), folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_split_all_of_the_experts_tensors(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    folders = [tmp_path / name for name in ("gpt-oss", "int8", "fp8", "nvfp4", "uint4")]
    write_gpt_oss(folders[0])
    write(folders[1], KINDS["static W8A8"][0], "qwen3_moe")
    write(folders[2], fp8(None), "qwen3_moe")
    write(folders[3], compressed_nvfp4(), "qwen3_moe")
    write(folders[4], compressed_int4(32, False), "qwen3_moe")
    if reads_actorder():
        folders.append(tmp_path / "reordered")
        write(folders[-1], compressed_reordered_int4(32, False), "qwen3_moe")
    torch.multiprocessing.spawn(run_rank, (folders, tmp_path), nprocs=2)
    for folder in folders:
        one = logits(load_quantized(folder, CPU, experts_implementation="moegemm_fp8_inputs"))
        for rank in range(2):
            assert_ranks_agree(torch.load(folder / f"{rank}.pt"), one)
