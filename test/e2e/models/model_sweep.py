"""Compares each type of model with eager attention, alone and on two ranks under torchrun.

    model_sweep.py REPORT.json [TYPE...]

An outcome is "right", "refused", "dense" for right but with a mask as a tensor, or a fault.
"""

import json
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
import transformers
from tiny_models import AUTO_CLASSES, TinyModel
from torch.distributed.device_mesh import init_device_mesh

import attnc.transformers
from attnc.torch import restore_sequence, split_batch
from attnc.transformers import _attention
from attnc.transformers._models import POSITIONS_FROM_MASK

TOLERANCE = 1e-3
LENGTH, DOCUMENTS = 16, [6, 3, 7]
TOKENS = torch.randint(3, 60, (3, LENGTH), generator=torch.Generator().manual_seed(0))
# No padding, some on the right, and some on the left.
IS_TOKEN = (torch.arange(LENGTH) >= torch.tensor([[0], [0], [5]])) & (
    torch.arange(LENGTH) < torch.tensor([[16], [7], [16]])
)
masks_as_tensors = []


def note_masks(attend):
    def noting(query, key, value, mask, *rest, **options):
        masks_as_tensors.append(mask is not None)
        return attend(query, key, value, mask, *rest, **options)

    return noting


def make_batch(tiny):
    # No label is predicted from padding, whose rows may have no key and are then undefined.
    labels = TOKENS.masked_fill(~(IS_TOKEN & IS_TOKEN.roll(1, 1)), -100)
    batch = {"input_ids": TOKENS, "attention_mask": IS_TOKEN.long(), "labels": labels}
    if tiny.task != "causal" and getattr(tiny.config, "is_encoder_decoder", False):
        batch["decoder_input_ids"] = TOKENS.flip(0)
    if tiny.kind in POSITIONS_FROM_MASK:
        batch["position_ids"] = IS_TOKEN.cumsum(1) - 1
    return batch


def step(model, batch):
    model.zero_grad()
    outputs = model(**batch)
    outputs.loss.backward()
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in model.parameters()]
    flat = torch.cat([each.flatten() for each in gradients])
    return {"logits": outputs.logits.detach(), "loss": outputs.loss.detach(), "gradients": flat}


def generate(model, cache):
    options = {"min_new_tokens": 3, "max_new_tokens": 3, "do_sample": False, "num_beams": 1}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    batch = {"input_ids": TOKENS[::2], "attention_mask": IS_TOKEN[::2].long()}
    return torch.stack(model.generate(**batch, **options, cache_implementation=cache).logits)


def compare(actual, expected):
    for name, exact in expected.items():
        ours = actual[name]
        if name == "logits" and exact.shape[:2] == IS_TOKEN.shape:
            ours, exact = ours[IS_TOKEN], exact[IS_TOKEN]
        error = (ours - exact).norm() / exact.norm()
        if not error <= TOLERANCE:
            return f"wrong: {name} by {error:.1e}"
    return "right"


def attempt(work, words):
    """A refusal must have all of `words`."""
    try:
        return work()
    except Exception as error:
        is_clear = isinstance(error, ValueError | NotImplementedError)
        if is_clear and all(word in str(error) for word in words):
            return f"refused: {error}"
        return f"obscure: {error!r}"[:300]


def check_alone(tiny, model, eager, expected):
    masks_as_tensors.clear()
    actual, expected = step(model, make_batch(tiny)), dict(expected)
    for cache in ("dynamic", "static") if model.can_generate() and tiny.task != "masked" else ():
        try:
            exact = generate(eager, cache)
        except Exception:
            continue
        expected[cache], actual[cache] = exact, generate(model, cache)
    outcome = compare(actual, expected)
    if outcome != "right" or not masks_as_tensors:
        return outcome if outcome != "right" else "unused"
    return "dense" if any(masks_as_tensors) else "right"


def check_packed(model, eager, mesh):
    positions = torch.cat([torch.arange(length) for length in DOCUMENTS])[None]
    batch = {"input_ids": TOKENS[:1], "position_ids": positions}
    batch["attention_mask"] = torch.ones_like(positions)
    with torch.no_grad():
        parts = TOKENS[:1].split(DOCUMENTS, 1)
        apart = [eager(input_ids=x, attention_mask=torch.ones_like(x)).logits for x in parts]
        own = model(**split_batch(batch, mesh)).logits
        actual = {
            "split": restore_sequence(own, mesh, seq_len=LENGTH),
            "packed": model(**batch).logits,
        }
    return compare(actual, dict.fromkeys(actual, torch.cat(apart, 1)))


def check_split(tiny, model, eager, expected, mesh):
    actual = step(model, split_batch(make_batch(tiny), mesh, "zigzag"))
    actual["logits"] = restore_sequence(actual["logits"], mesh, "zigzag", seq_len=LENGTH)
    for name in "loss", "gradients":
        dist.all_reduce(actual[name])
        actual[name] /= mesh.size()
    outcome = compare(actual, expected)
    return check_packed(model, eager, mesh) if outcome == "right" else outcome


def check_split_without_labels(tiny, model, eager, expected, mesh):
    with torch.no_grad():
        own = model(**split_batch(make_batch(tiny) | {"labels": None}, mesh, "zigzag")).logits
    actual = {"logits": restore_sequence(own, mesh, "zigzag", seq_len=LENGTH)}
    outcome = compare(actual, {"logits": expected["logits"]})
    return check_packed(model, eager, mesh) if outcome == "right" else outcome


def check(task, kind, mesh, is_turn):
    try:
        tiny = TinyModel(task, kind)
        eager = tiny.build("eager")
        expected = step(eager, make_batch(tiny))
        assert all(each.isfinite().all() for each in expected.values())
    except Exception as error:
        return {"not tiny": repr(error)[:200]}
    model = attempt(lambda: tiny.build("attnc"), ["attnc does not support"])
    if isinstance(model, str):
        return {"loading": model}
    given, words = (tiny, model, eager, expected, mesh), ["attnc cannot split"]
    outcomes = {"split": attempt(lambda: check_split(*given), words)}
    if "loss" in outcomes["split"] or "gradients" in outcomes["split"]:
        outcomes["without labels"] = attempt(lambda: check_split_without_labels(*given), words)
    if is_turn:
        # What is wrong in one process has to be refused when it is loaded.
        outcomes["alone"] = attempt(lambda: check_alone(tiny, model, eager, expected), ["never"])
    return outcomes


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    torch.set_num_threads(1)
    _attention.scaled_dot_product_attention = note_masks(attnc.torch.scaled_dot_product_attention)
    dist.init_process_group("gloo")
    mesh = init_device_mesh("cpu", (2,))
    path, *wanted = sys.argv[1:]
    report = {}
    for task, (_, names) in AUTO_CLASSES.items():
        for kind in filter(lambda kind: kind in wanted or not wanted, names):
            outcomes = [None, None]
            dist.all_gather_object(
                outcomes, check(task, kind, mesh, len(report) % 2 == dist.get_rank())
            )
            merged = report[f"{task} {kind}"] = outcomes[0] | outcomes[1]
            if outcomes[0].get("split") != outcomes[1].get("split"):
                merged["split"] = f"the ranks differ: {outcomes}"
            if dist.get_rank() == 0:
                print(task, kind, merged, flush=True)
    if dist.get_rank() == 0:
        Path(path).write_text(json.dumps(report))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
