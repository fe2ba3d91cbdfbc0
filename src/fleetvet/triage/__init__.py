"""The node behind a failed job. docs/triage.md explains it.

`search` finds the few lines of a log that matter, `events` reads them, `ranks` puts each rank on its host, and `blame`
picks the first real error. `answer` adds what Slurm, the store and the nodes themselves say.
"""
