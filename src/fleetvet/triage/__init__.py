"""The node behind a failed job. docs/triage.md explains it.

`search` finds the few lines of a log that matter, and `reading` makes events of them. `ranks` puts each rank on its
host, and `ending` tells the processes that failed from those that waited. `answer` tries the steps of `by_error`,
`by_exit` and `by_waiting` in turn, and `context` adds what Slurm, the store and the nodes themselves say.
"""
