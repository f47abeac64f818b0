import pytest
import torch
from reference import E8M0, assert_same_bytes, random_mxfp4
from torch import Tensor

from moegemm import MoegemmError, ops

EXPERTS, N, K = 3, 72, 160


@pytest.mark.parametrize("types", [(torch.int8, E8M0), (torch.float4_e2m1fn_x2, torch.uint8)])
def test_any_bytes_come_back(types, device):
    values, scales = random_mxfp4(EXPERTS, N, K, device)
    scales.view(torch.uint8)[1].random_(256)
    packed = ops.pack_mxfp4(values.view(types[0]), scales.view(types[1]))
    for pair in zip(ops.unpack_mxfp4(packed, N, K), (values, scales), strict=True):
        assert_same_bytes(*pair)


def test_every_device_packs_alike(cuda):
    values, scales = random_mxfp4(EXPERTS, N, K)
    packed = ops.pack_mxfp4(values.to(cuda), scales.to(cuda))
    assert_same_bytes(packed, ops.pack_mxfp4(values, scales))


def test_one_expert_is_replaced_in_place(device):
    values, scales = random_mxfp4(EXPERTS, N, K, device)
    packed = ops.pack_mxfp4(values, scales)
    expected = torch.stack([packed[0], packed[2], packed[2]])
    ops.pack_mxfp4(values[2:], scales[2:], out=packed[1:2])
    assert_same_bytes(packed, expected)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("values", lambda t: t[0], r"expected: \[experts, n, k / 2\]"),
        ("values", lambda t: t[..., :8], "k is 16"),
        ("values", Tensor.int, "values has type torch.int32"),
        ("values", lambda t: t.mT.contiguous().mT, "values has strides"),
        ("scales", Tensor.float, "scales has type torch.float32"),
        ("scales", lambda t: t[:, 1:], r"expected: \[3, 72, 5\]"),
        ("scales", lambda t: t.to("meta"), "scales is on meta, but values is on cpu"),
        ("out", lambda t: t[1:], "out has shape"),
        ("out", lambda t: t.view(torch.int8), "out has type"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(name, spoil, message):
    values, scales = random_mxfp4(EXPERTS, N, K)
    out = ops.pack_mxfp4(values, scales).zero_()
    arguments = {"values": values, "scales": scales, "out": out}
    with pytest.raises(MoegemmError, match=message):
        ops.pack_mxfp4(**arguments | {name: spoil(arguments[name])})
    assert not out.any()


def test_only_what_was_packed_is_unpacked(device):
    packed = ops.pack_mxfp4(*random_mxfp4(EXPERTS, N, K, device))
    with pytest.raises(MoegemmError, match="packed has shape"):
        ops.unpack_mxfp4(packed, 2 * N, K)
    packed[1] = 0
    with pytest.raises(MoegemmError, match="did not write"):
        ops.unpack_mxfp4(packed, N, K)
