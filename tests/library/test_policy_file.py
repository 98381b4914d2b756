import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import neuroslot
from neuroslot.errors import NeuroslotError
from neuroslot.policies.constant import constant_policy
from neuroslot.policies.file import LARGEST_BYTES, PolicyError, PolicyFile, PolicyInfo
from neuroslot.policies.kinds import KINDS, build_policy

INFO = constant_policy(0.25, "abc").info
WHOLE = PolicyFile(INFO, {"weights": np.arange(64, dtype=np.float32)}).to_bytes()
tensors = st.dictionaries(
    st.text("abc.", min_size=1), arrays(np.float32, array_shapes(), elements=st.floats(-9, 9, width=32)), max_size=3
)


@given(tensors, st.text(max_size=50))
def test_a_policy_comes_back_as_it_was_saved(tensors, origin):
    saved = PolicyFile(INFO.model_copy(update={"origin": origin}), {name: value.T for name, value in tensors.items()})
    loaded = PolicyFile.from_bytes(saved.to_bytes())
    assert loaded.info == saved.info
    assert loaded.to_bytes() == saved.to_bytes()
    assert all(np.array_equal(loaded.tensors[name], value.T) for name, value in tensors.items())


@given(st.integers(0, len(WHOLE) - 1), st.booleans())
def test_a_half_copied_file_is_refused(length, padded):
    with pytest.raises(PolicyError):
        PolicyFile.from_bytes(WHOLE[:length].ljust(len(WHOLE) * padded, b"\0"))


@given(st.integers(0, len(WHOLE) - 1), st.integers(0, 7))
def test_a_flipped_bit_is_refused_or_changes_nothing(index, bit):
    damaged = bytearray(WHOLE)
    damaged[index] ^= 1 << bit
    try:
        loaded = PolicyFile.from_bytes(bytes(damaged))
    except PolicyError:
        return
    assert loaded.to_bytes() == WHOLE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({"weights": 1}), "not a whole .safetensors"),
        (safetensors.numpy.save({"a": np.ones(2)}), "not a neuroslot policy"),
        (safetensors.numpy.save({}, {"neuroslot": json.dumps({"format_version": 2})}), "format 2.*upgrade"),
        (safetensors.numpy.save({}, {"neuroslot": json.dumps({"format_version": 1})}), "kind is wrong"),
        (PolicyFile(INFO, {"a": np.array([np.nan])}).to_bytes(), "NaN"),
        (PolicyFile(INFO.model_copy(update={"kind": "carracing"})).to_bytes(), "cannot drive a slot car"),
        (constant_policy(1.5, "abc").to_bytes(), "from 0.0 to 1.0"),
        (bytes(LARGEST_BYTES + 1), "32 MiB at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_drive_says_why(content, cause):
    with pytest.raises(PolicyError, match=cause):
        build_policy(PolicyFile.from_bytes(content))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_refuses_a_file_without_its_weights(kind):
    with pytest.raises(PolicyError):
        build_policy(PolicyFile(PolicyInfo(kind=kind, track_id="abc", origin="")))


def test_load_policy_acts_on_raw_observations_and_gives_a_crashed_car_no_power(tmp_path):
    constant_policy(0.25, "abc").save(tmp_path / "policy.safetensors")
    actor = neuroslot.load_policy(str(tmp_path / "policy.safetensors"))
    actor.reset()
    assert actor.act(np.float32([0.1, 0.2, 0, 1])).tolist() == [0.25]
    assert actor.act([0.1, 0.2, 0, 0]).tolist() == [0]
    with pytest.raises(NeuroslotError, match="No such file"):
        neuroslot.load_policy(tmp_path / "missing")
