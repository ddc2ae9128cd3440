"""Random graphs of upstream ops under random shardings. See test_properties.py for the options.

The cheapest way to try many is `-k test_library_of_graphs`, where each case has 20.
"""

from random import Random

import numpy as np
import pytest

import attnc
from harness.explain import explain, per_rank
from harness.random_graphs import Graph, write_module
from harness.random_shardings import draw_mesh
from harness.tools import CPU, SM_86, compile_in, execute

GRAPHS_IN_A_LIBRARY = 20


@pytest.mark.devices(CPU, SM_86)
def test_graph(device, seed):
    random = Random(f"{device.target} {seed}")
    graph = Graph(random, draw_mesh(random))
    graph.check(execute(device, graph, graph.copy_arguments()).results)


@pytest.mark.devices(CPU, SM_86)
def test_graph_over_stages(device, seed):
    random = Random(f"stages {device.target} {seed}")
    graph = Graph(random, draw_mesh(random))
    graph.add_stages(random.randint(2, 3), random.random() < 0.5)
    execution = execute(device, graph, graph.copy_arguments())
    graph.check(execution.results)
    assert per_rank(explain(graph), "bytes_received") == execution.per_rank("bytes_received")


def test_library_of_graphs(seed, tmp_path):
    """Here an aliased argument and its result really are one buffer."""
    random = Random(f"library {seed}")
    # Without communication in between, the most ops work in place.
    mesh = {"x": 1} if random.random() < 0.3 else draw_mesh(random)
    graphs = [Graph(random, mesh, f"graph{index}") for index in range(GRAPHS_IN_A_LIBRARY)]
    if random.random() < 0.25:
        stages = random.randint(2, 3), random.random() < 0.5
        for graph in graphs:
            graph.add_stages(*stages)
    compile_in(tmp_path, write_module(graphs), "--target=cpu", "-o", "libgraphs.so")
    functions = attnc.load(tmp_path / "libgraphs.so").functions
    for graph in graphs:
        arguments = graph.copy_arguments()
        results = functions[graph.name](*arguments)
        graph.check(results if len(graph.results) > 1 else [results])
        for index, name in enumerate(graph.arguments):
            if index not in graph.aliases:
                np.testing.assert_array_equal(arguments[index], graph.values[name], graph.ir)
