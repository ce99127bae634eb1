"""The cheapest way to move masses, by the network simplex method (Ahuja et al. 1993, ch. 11).

It takes a millisecond or two, where a library that does the same takes half a second to import.

The nodes are the sources, the sinks and a root, which takes what is left over. A basis is a tree,
stored as each node's parent and the flow between the two. Flow leaves sources and enters sinks.
"""

import numpy as np

from eegbench.core.records import Array
from eegbench.engine.kernels import kernel

# Of the largest cost: a smaller saving is rounding.
_LEAST_SAVING = 1e-12
# The best arc among so many enters the tree.
_ARCS_PRICED = 512
# The rows of the array that lists each node's children.
_FIRST, _NEXT, _PREVIOUS = range(3)


def cheapest_moves(supply: Array, demand: Array, costs: Array) -> tuple[Array, Array]:
    """The cost per unit and the mass of each move. As much moves as the lesser total allows.

    supply: (n,) and demand: (m,), positive. costs: (n, m), finite and not negative.
    """
    masses = np.concatenate([supply, demand], dtype=float)
    parent, flow = _simplex(masses, np.ascontiguousarray(costs, dtype=float))
    nodes = np.flatnonzero((parent < len(masses)) & (flow > 0))
    sources, sinks = np.sort([nodes, parent[nodes]], axis=0)
    return costs[sources, sinks - len(supply)], flow[nodes]


@kernel()
def _simplex(masses: Array, costs: Array) -> tuple[Array, Array]:
    (n, m), root = costs.shape, len(masses)
    parent, flow, depth = np.empty(root, np.int64), masses.copy(), np.ones(root + 1, np.int64)
    family = np.full((3, root + 1), -1)
    for node in range(root):
        _attach(parent, family, node, root)
    depth[root] = 0
    # At first all goes by way of the root, which costs more than any direct move.
    detour = costs.max() if costs.max() else 1.0
    price = np.full(root, detour)
    price[n:] *= -1
    source, idle = 0, 0
    while idle < n:
        best, chosen = -_LEAST_SAVING * detour, -1
        for _ in range(_ARCS_PRICED // m + 1):
            source = (source + 1) % n
            reduced = _least_sum(costs[source], price[n:]) - price[source]
            if reduced < best:
                best, chosen = reduced, source
            idle += 1
        if chosen >= 0:
            sink = n + np.argmin(costs[chosen] + price[n:])
            top = _pivot(parent, flow, family, depth, chosen, sink, n)
            _reprice(parent, family, depth, price, costs, top)
            idle = 0
    return parent, flow


@kernel(fastmath=True)
def _least_sum(costs: Array, prices: Array) -> float:
    least = costs[0] + prices[0]
    for index in range(len(costs)):
        least = min(least, costs[index] + prices[index])
    return least


@kernel()
def _pivot(
    parent: Array, flow: Array, family: Array, depth: Array, source: int, sink: int, n: int
) -> int:
    """Send all that can go round the new arc's cycle. Returns the top of the branch that moved.

    Of the arcs that run dry, the last from the cycle's apex leaves, so that no basis recurs.
    """
    a, b = source, sink
    dry_a, dry_b, most_a, most_b = -1, -1, np.inf, np.inf
    while a != b:
        if depth[a] > depth[b]:
            if a < n and flow[a] < most_a:
                dry_a, most_a = a, flow[a]
            a = parent[a]
        else:
            if b >= n and flow[b] <= most_b:
                dry_b, most_b = b, flow[b]
            b = parent[b]
    moved = min(most_a, most_b)
    for node, gain in ((source, -moved), (sink, moved)):
        while node != a:
            flow[node] += gain if node < n else -gain
            node = parent[node]
    top, above, dry = (sink, source, dry_b) if most_b <= most_a else (source, sink, dry_a)
    node = top
    while above != dry:
        following, carried = parent[node], flow[node]
        _detach(parent, family, node)
        _attach(parent, family, node, above)
        flow[node] = moved
        above, node, moved = node, following, carried
    return top


@kernel()
def _reprice(
    parent: Array, family: Array, depth: Array, price: Array, costs: Array, top: int
) -> None:
    """Make every arc of a branch break even, from its parent's price, so that no error builds."""
    n, node = len(costs), top
    while True:
        above = parent[node]
        depth[node] = depth[above] + 1
        price[node] = price[above] + (
            costs[node, above - n] if node < n else -costs[above, node - n]
        )
        if family[_FIRST, node] >= 0:
            node = family[_FIRST, node]
            continue
        while node != top and family[_NEXT, node] < 0:
            node = parent[node]
        if node == top:
            return
        node = family[_NEXT, node]


@kernel()
def _attach(parent: Array, family: Array, node: int, above: int) -> None:
    sibling = family[_FIRST, above]
    parent[node], family[_FIRST, above] = above, node
    family[_NEXT, node], family[_PREVIOUS, node] = sibling, -1
    if sibling >= 0:
        family[_PREVIOUS, sibling] = node


@kernel()
def _detach(parent: Array, family: Array, node: int) -> None:
    before, after = family[_PREVIOUS, node], family[_NEXT, node]
    if before >= 0:
        family[_NEXT, before] = after
    else:
        family[_FIRST, parent[node]] = after
    if after >= 0:
        family[_PREVIOUS, after] = before
