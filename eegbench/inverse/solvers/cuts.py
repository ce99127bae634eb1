"""Minimum cuts of a graph with unit capacities, by push and relabel from a given flow."""

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

_NEGLIGIBLE = 1e-13
# A cut is good enough to return once no more than this part of the excess could still move.
_MOBILE = 0.7
# Distances are measured afresh after this many relabellings per node.
_RELABELS = 0.5


class Graph:
    """An undirected graph. Edge e is arc e, from `ends[e, 0]`, and arc e + n_edges, back."""

    def __init__(self, ends: Array, n_nodes: int) -> None:
        self.ends, self.n_nodes = ends, n_nodes
        tails, heads = ends.T.ravel(), ends.T[::-1].ravel()
        order = np.argsort(tails, kind="stable")
        place = np.argsort(order)
        self._forward, self._backward = place.reshape(2, -1).astype(np.uint32)
        self._first = np.searchsorted(tails[order], np.arange(n_nodes + 1)).astype(np.uint32)
        self._heads = heads[order].astype(np.uint32)
        self._reverse = np.roll(place, len(ends))[order].astype(np.uint32)

    def setup(self, supply: Array, flow: Array) -> tuple[float, Array, Array, Array]:
        """Carry `supply`, (n_nodes,) summing to zero, until all arrives or a full cut bars it.

        `flow`, (n_edges,), is the first guess, and is updated. The cut splits the graph into
        connected regions. Returns the supply that did not arrive, the region of each node, and for
        each region its net excess (negative for unmet demand) and the number of edges around it.
        """
        room = np.empty(len(self._heads))
        excess = supply.copy()
        levels, queue, regions = np.empty((3, self.n_nodes), dtype=np.uint32)
        stuck, perimeters = np.zeros((2, self.n_nodes))
        _load(self._forward, self._backward, self._heads, flow, room, excess)
        _push(self._first, self._heads, self._reverse, room, excess, levels, queue)
        np.subtract(1, room[self._forward], out=flow)
        sides = levels < self.n_nodes
        count = _label(self._first, self._heads, sides, excess, queue, regions, stuck, perimeters)
        return np.abs(excess).sum() / 2, regions, stuck[:count], perimeters[:count]


@kernel()
def _load(
    forward: Array, backward: Array, heads: Array, flow: Array, room: Array, excess: Array
) -> None:
    for e in range(len(flow)):
        carried = 1.0 if flow[e] > 1 else -1.0 if flow[e] < -1 else flow[e]
        room[forward[e]], room[backward[e]] = 1 - carried, 1 + carried
        excess[heads[forward[e]]] += carried
        excess[heads[backward[e]]] -= carried


@kernel()
def _push(
    first: Array,
    heads: Array,
    reverse: Array,
    room: Array,
    excess: Array,
    levels: Array,
    queue: Array,
) -> None:
    """Push excess toward demand. `levels` ends as the distance to demand, n_nodes if cut off."""
    n = len(excess)
    while True:
        reached, total = 0, 0.0
        for node in range(n):
            levels[node] = n
            total += excess[node] if excess[node] > _NEGLIGIBLE else 0.0
            if excess[node] < -_NEGLIGIBLE:
                levels[node] = 0
                queue[reached] = node
                reached += 1
        done, waiting = 0, 0.0
        while done < reached:
            node = queue[done]
            done += 1
            waiting += excess[node] if excess[node] > _NEGLIGIBLE else 0.0
            for arc in range(first[node], first[node + 1]):
                if levels[heads[arc]] == n and room[reverse[arc]] > 0:
                    levels[heads[arc]] = levels[node] + 1
                    queue[reached] = heads[arc]
                    reached += 1
        if waiting <= _MOBILE * total:
            return
        # The farthest nodes go first, so that their excess travels on with that of the nearer.
        count = 0
        for place in range(reached):
            if excess[queue[place]] > _NEGLIGIBLE:
                queue[count] = queue[place]
                count += 1
        for place in range(count // 2):
            queue[place], queue[count - 1 - place] = queue[count - 1 - place], queue[place]
        front, back, relabels = 0, count, 0
        while count > 0 and relabels < _RELABELS * n:
            node = queue[front]
            front = front + 1 if front + 1 < n else 0
            count -= 1
            while excess[node] > _NEGLIGIBLE and levels[node] < n:
                lowest = n
                for arc in range(first[node], first[node + 1]):
                    other = heads[arc]
                    if room[arc] > 0 and levels[other] < levels[node]:
                        amount = room[arc] if room[arc] < excess[node] else excess[node]
                        room[arc] -= amount
                        room[reverse[arc]] += amount
                        excess[node] -= amount
                        if excess[other] <= _NEGLIGIBLE < excess[other] + amount:
                            queue[back] = other
                            back = back + 1 if back + 1 < n else 0
                            count += 1
                        excess[other] += amount
                        if excess[node] <= _NEGLIGIBLE:
                            break
                    elif room[arc] > 0 and levels[other] + 1 < lowest:
                        lowest = levels[other] + 1
                else:
                    levels[node] = lowest
                    relabels += 1


@kernel()
def _label(
    first: Array,
    heads: Array,
    sides: Array,
    excess: Array,
    stack: Array,
    regions: Array,
    stuck: Array,
    perimeters: Array,
) -> int:
    """Number the connected regions on each side of the cut, and return how many there are."""
    n, count = len(sides), 0
    for node in range(n):
        regions[node] = n
    for seed in range(n):
        if regions[seed] == n:
            regions[seed], stack[0], height = count, seed, 1
            while height:
                height -= 1
                node = stack[height]
                stuck[count] += excess[node]
                for arc in range(first[node], first[node + 1]):
                    if sides[heads[arc]] != sides[node]:
                        perimeters[count] += 1
                    elif regions[heads[arc]] == n:
                        regions[heads[arc]], stack[height] = count, heads[arc]
                        height += 1
            count += 1
    return count
