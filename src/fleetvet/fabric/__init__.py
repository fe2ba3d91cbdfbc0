"""The network between nodes: which groups to run next, and what their speeds say of ports, nodes and switches."""
