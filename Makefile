PYTHON ?= python3
BIN := .venv/bin
# Each program that some tests start, and its Debian package.
PROGRAMS := sshd:openssh-server ssh:openssh-client slurmctld:slurmctld slurmd:slurmd srun:slurm-client munged:munge \
	chromium:chromium
MISSING = $(strip $(foreach pair,$(PROGRAMS),$(shell PATH="$$PATH:/usr/sbin"; pair=$(pair); \
	command -v $${pair%:*} >/dev/null || echo $${pair##*:})))

.PHONY: demo test lint missing-packages

# Status 1 says that the planted faults were found.
demo: .venv/installed
	$(BIN)/fleetvet demo || test $$? -eq 1

test: .venv/installed-dev
	$(BIN)/pytest
	@test -z "$(MISSING)" || echo "Some tests were skipped. To run them, install these Debian packages: $(MISSING)"

missing-packages:
	@echo $(MISSING)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bpte,s3,dev]'
	touch $@
