"""OpenVINO and ONNX Runtime as peers on the CPU. Each gets its operands as it likes them best."""

import importlib
import os
import sys
from typing import Any

import torch
from torch import Tensor

from .cases import Case
from .contenders import Attend, Refusal, list_arguments
from .problem import Tensors


def list_operands(case: Case, inputs: Tensors) -> tuple[dict[str, Tensor], bool]:
    """Dense copies, with a mask if there is one, and whether the call is causal."""
    if case.direction == "backward":
        raise Refusal("has no backward pass")
    operands = {name: inputs[name].contiguous() for name in "qkv"}
    arguments = list_arguments(case, inputs)
    if case.variant.attributes.bottom_right:
        allowed = torch.ones(case.queries, case.keys, dtype=torch.bool)
        operands["mask"] = allowed.tril(case.keys - case.queries)
    elif case.has_tensor_mask:
        operands["mask"] = arguments["attn_mask"].contiguous()
    elif not case.is_plain:
        raise Refusal(f"has no variant '{case.variant.name}'")
    return operands, arguments.get("is_causal", False)


def use_openvino(case: Case, inputs: Tensors) -> Attend:
    # Its converter of models is what would report to Intel.
    modules: dict[str, Any] = sys.modules
    modules["openvino.tools.ovc"] = None
    openvino = importlib.import_module("openvino")
    operands, is_causal = list_operands(case, inputs)
    # Its op has no groups of heads.
    if case.queries == 1:
        operands["q"] = operands["q"].view(case.batch, case.kv_heads, case.group, -1)
    else:
        operands |= {name: operands[name].repeat_interleave(case.group, 1) for name in "kv"}
    out = torch.empty_like(operands["q"])

    def share(tensor: Tensor) -> Any:
        element = getattr(openvino.Type, "boolean" if tensor.dtype == torch.bool else case.element)
        return openvino.Tensor(tensor.view(torch.uint8).numpy(), [*tensor.shape], element)

    shared = [share(tensor) for tensor in operands.values()]
    parameters = [openvino.opset13.parameter(each.shape, each.element_type) for each in shared]
    op = openvino.opset13.scaled_dot_product_attention(*parameters, causal=is_causal)
    settings = {
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "bf16" if case.element == "bf16" else "f32",
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
    }
    model = openvino.Core().compile_model(openvino.Model(op, parameters), "CPU", settings)
    request = model.create_infer_request()
    request.set_input_tensors(dict(enumerate(shared)))
    request.set_output_tensor(share(out))
    result = out.view(case.shape_of("out"))

    def attend(*_: Tensor, kept: object = operands) -> Tensor:
        request.infer(share_outputs=True)
        return result

    return attend


def use_onnx_runtime(case: Case, inputs: Tensors) -> Attend:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime, helper = map(importlib.import_module, ("onnxruntime", "onnx.helper"))
    operands, is_causal = list_operands(case, inputs)
    if case.element == "bf16":
        raise Refusal("has no bf16 on the CPU")
    # Only Microsoft's own op has a flash kernel.
    is_flash = case.element == "f32" and case.group == 1 and len(operands) == 3 and not is_causal
    if is_flash:
        operands["q"] = inputs["q"].transpose(1, 2).flatten(2).contiguous()
        node = helper.make_node(
            "MultiHeadAttention", operands, ["out"], domain="com.microsoft", num_heads=case.heads
        )
    else:
        if "mask" in operands:
            mask = operands["mask"]
            operands["mask"] = mask.expand(*mask.shape[:-2], case.queries, -1).contiguous()
        node = helper.make_node("Attention", operands, ["out"], is_causal=int(is_causal))
    arrays = {name: tensor.numpy() for name, tensor in operands.items()}

    def declare(name: str, array: Any) -> Any:
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, element, array.shape)

    graph = helper.make_graph(
        [node],
        "attention",
        list(map(declare, arrays, arrays.values())),
        [declare("out", arrays["q"])],
    )
    versions = helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads would otherwise spin into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    model = helper.make_model(graph, opset_imports=versions, ir_version=11)
    session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    out = torch.empty_like(operands["q"])
    binding = session.io_binding()
    for name, array in arrays.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("out", runtime.OrtValue.ortvalue_from_numpy(out.numpy()))
    result = torch.unflatten(out, 2, (case.heads, -1)).transpose(1, 2) if is_flash else out

    def attend(*_: Tensor, kept: object = arrays) -> Tensor:
        session.run_with_iobinding(binding)
        return result

    return attend
