"""The graph traversal that every dependency analysis shares."""

from collections.abc import Callable, Iterable


def find_reachable_nodes[Node](
    roots: Iterable[Node], get_successors: Callable[[Node], Iterable[Node]]
) -> list[Node]:
    """Return `roots` and every node reachable from them, once each, in breadth-first order."""
    visited = dict.fromkeys(roots)
    queue = list(visited)
    for node in queue:  # The queue grows during iteration.
        successors = {
            successor: None for successor in get_successors(node) if successor not in visited
        }
        visited |= successors
        queue += successors
    return queue
