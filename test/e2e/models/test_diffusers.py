"""Tiny image and video transformers of Diffusers, alone and on two ranks."""

from pathlib import Path

import pytest

from harness.torch_checks import assert_succeeded, torchrun

pytest.importorskip("diffusers")


def test_two_ranks():
    done = torchrun(2, Path(__file__).with_name("diffusers_ranks.py"))
    assert "rank 1 passed" in assert_succeeded(done)
