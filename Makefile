PYTHON ?= python3
BIN := .venv/bin
# The torch that CI and the docs' figures use. Name another where the machine needs one.
TESTED_TORCH ?= torch==2.13.0
# Each program that some tests start, and its Debian package.
PROGRAMS := sshd:openssh-server ssh:openssh-client slurmctld:slurmctld slurmd:slurmd srun:slurm-client munged:munge \
	chromium:chromium curl:curl openssl:openssl ip:iproute2 tc:iproute2 pg_ctlcluster:postgresql
MISSING = $(strip $(foreach pair,$(PROGRAMS),$(shell PATH="$$PATH:/usr/sbin"; pair=$(pair); \
	command -v $${pair%:*} >/dev/null || echo $${pair##*:})))

# Debian has no Kubernetes servers. The tests look for them here, and then on the PATH.
KUBERNETES := .venv/kubernetes

# A file's tests share their servers, so they stay together.
IN_PARALLEL ?= --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test quick lint oldest missing-packages kubernetes

# Status 1 says that the planted faults were found.
demo: .venv/installed
	$(BIN)/fleetvet demo || test $$? -eq 1

test: .venv/installed-dev
	$(BIN)/pytest $(IN_PARALLEL)
	@test -z "$(MISSING)" || echo "Some tests were skipped. To run them, install these Debian packages: $(MISSING)"

quick: .venv/installed-dev
	$(BIN)/pytest $(IN_PARALLEL) --quiet -m quick

missing-packages:
	@echo $(MISSING)

kubernetes: $(KUBERNETES)/bin/kube-apiserver

$(KUBERNETES)/bin/kube-apiserver: | $(BIN)/pip
	micromamba create --yes --quiet --prefix $(CURDIR)/$(KUBERNETES) --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Exactly the lower bounds of pyproject.toml. It downloads a CUDA build of torch, about 3 GB. The extra bpte has no
# bound to try.
OLDEST := .venv-oldest
OLDEST_TESTS ?= tests
oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv
	sed -nE 's/^(    |[a-z0-9]+ = \[)"([A-Za-z0-9-]+)>=([0-9.]+)".*/\2==\3/p' pyproject.toml > $(OLDEST)/bounds.txt
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --constraint $(OLDEST)/bounds.txt --editable '.[kubernetes,s3,sftp,dev]'
	$(OLDEST)/bin/pytest $(IN_PARALLEL) $(OLDEST_TESTS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install '$(TESTED_TORCH)' --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet '$(TESTED_TORCH)' --editable '.[bpte,kubernetes,s3,sftp,dev]'
	touch $@ .venv/installed
