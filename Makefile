# `make demo` and `make test` set everything up first. They ask for root only to install packages and run the lab.

PYTHON ?= python3
DEBIAN ?= 12
TESTS ?= tests/cluster
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
SHELL_SCRIPTS = $(shell grep -rlE '^\#!(/usr)?/bin/(env )?(ba)?sh' .ci benchmark lab roles --exclude='*.j2' --exclude='*.py*')
NODE_PYTHON := $(if $(filter 13,$(DEBIAN)),3.13,3.11)
FRAMEWORKS := .venv-frameworks-$(NODE_PYTHON)
ANSIBLE_TESTS := collection typed site test_ansible_release.py test_documented_names.py test_inventory_files.py test_playbooks.py \
	base/test_locked_playbooks.py slurm_setup/test_inventory.py slurm_setup/test_play_variables.py test_node_names.py

INSTALL := lab/lab play playbooks/site.yml </dev/null
PYTEST = lab/lab run pytest -p no:cacheprovider --durations=10 $(TESTS)
define in_a_new_lab
lab/lab down
trap 'lab/lab down' EXIT; trap 'exit 130' INT TERM; lab/lab up --debian $(DEBIAN) $(2) && $(1)
endef

.NOTPARALLEL:
.PHONY: help setup wheels demo test test-all lint unit node-test cluster-test thorough-test upgrade-test bench reference
.PHONY: test-programs takeover-test standby-test vm-test bmc-test ansible-test browser-test

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 15

setup: .venv/installed ## Install Ansible and gpufleet into .venv

wheels: | .venv/bin/pip ## Build gpufleet's wheel in dist/, beside all that pip needs to build and install it offline
	rm -f dist/*.whl
	$(BIN)/pip wheel --quiet --constraint constraints.txt --wheel-dir dist . hatchling

demo: setup ## Start a lab, and see a training survive a lost GPU and its node repair itself
	@lab/lab demo

test: test-programs lint unit node-test cluster-test ## Run the linters, the unit tests and the cluster tests, as CI does

test-all: test ansible-test browser-test thorough-test upgrade-test takeover-test standby-test vm-test ## Run every test there is, and the cluster tests on Debian 13 too
	$(MAKE) cluster-test DEBIAN=13

lint: .venv/installed-dev ## Run ruff, mypy, shellcheck and ansible-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/shellcheck $(SHELL_SCRIPTS)
	$(BIN)/ansible-lint </dev/null

unit: .venv/installed-dev ## Run the tests that need no root and no containers
	$(BIN)/pytest -q --numprocesses=auto --maxprocesses=8 --dist=worksteal

node-test: .venv-3.9/installed ## Run the node code's unit tests on Python 3.9, which the oldest nodes have
	PYTHONPATH=$(CURDIR)/src .venv-3.9/bin/python -m pytest -q -p no:cacheprovider

cluster-test: .venv/installed-dev wheels test-programs .venv-apptainer/installed ## Install a new lab and test it; DEBIAN=13 chooses the nodes' release
	$(call in_a_new_lab,$(INSTALL) && $(PYTEST))

thorough-test: .venv/installed-dev wheels test-programs .venv-apptainer/installed $(FRAMEWORKS)/installed .venv-libraries/downloaded ## The same with the cluster tests that are too long for CI
	$(call in_a_new_lab,$(INSTALL) && GPUFLEET_FRAMEWORKS=$(abspath $(FRAMEWORKS)) $(PYTEST) -m thorough)

upgrade-test: .venv/installed-dev wheels ## Install the last release in a new lab, use it, and upgrade it
	$(call in_a_new_lab,$(PYTEST) -m upgrade)

takeover-test: .venv/installed-dev ## Set up Slurm by hand in a new lab, import it, and take it over
	$(call in_a_new_lab,$(PYTEST) -m takeover,--gpu-nodes 2)

standby-test: .venv/installed-dev ## Install a new lab with a standby controller, and kill, cut off and rebuild the primary
	$(call in_a_new_lab,$(PYTEST) -m standby,--standby)

vm-test: TESTS = tests/vm
vm-test: .venv/installed-dev bmc-test ## Install a new virtual machine and test what needs a kernel of its own
	lab/lab vm down
	trap 'lab/lab vm down' EXIT; trap 'exit 130' HUP INT TERM; lab/lab vm up && \
		lab/lab vm play playbooks/site.yml </dev/null && lab/lab vm run pytest -p no:cacheprovider --durations=10 $(TESTS)

bmc-test: .venv/installed-dev .venv-sushy/installed ## Try the IPMI and Redfish clients on ipmi_sim and sushy-emulator
	@command -v ipmi_sim >/dev/null && command -v ipmitool >/dev/null || lab/apt-install openipmi ipmitool
	$(BIN)/pytest -p no:cacheprovider tests/bmc

browser-test: .venv/installed-dev ## Open the summary's page in Chromium, wide and narrow
	@command -v chromium >/dev/null || lab/apt-install chromium
	@$(BIN)/pip install --quiet --requirement tests/browser/requirements.txt
	$(BIN)/pytest -q -p no:cacheprovider tests/browser

ansible-test: .venv-3.13/installed ## Run the unit tests that use Ansible on the newest ansible-core that is allowed
	PATH="$(CURDIR)/.venv-3.13/bin:$$PATH" pytest -q -p no:cacheprovider $(addprefix tests/unit/,$(ANSIBLE_TESTS))

bench: .venv/installed-dev ## Measure gpufleet's own speed against its targets; ONLY=NAME picks one benchmark
	PYTHONPATH=lab $(BIN)/python -B -m speed $(ONLY)

reference: .venv/installed ## Write docs/reference.md from the roles' argument specs
	$(BIN)/python scripts/reference.py

# `make unit` alone needs no root, and skips the tests whose program is missing.
test-programs:
	@command -v fio >/dev/null || lab/apt-install fio
	@command -v gcc >/dev/null || lab/apt-install gcc libc6-dev
	@command -v pkg-config >/dev/null || lab/apt-install pkg-config
	@test -e /usr/bin/modulecmd || test -e /usr/share/lmod || lab/apt-install environment-modules
	@command -v tclsh >/dev/null || lab/apt-install tcl

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "gpufleet needs Python 3.11 or newer. Install one, and name it: make PYTHON=python3.11 $(MAKECMDGOALS)"; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || lab/apt-install $(notdir $(PYTHON))-venv
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip
	@echo "Installing Ansible and gpufleet into .venv ..."
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	@echo "Installing the linters and test tools into .venv ..."
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,learn]'
	@touch $@

.venv-sushy/installed: tests/bmc/requirements.txt | .venv/bin/pip
	@echo "Installing sushy-emulator into .venv-sushy ..."
	@$(PYTHON) -m venv --clear .venv-sushy
	@.venv-sushy/bin/pip install --quiet --requirement $<
	@touch $@

.PRECIOUS: .venv-3.%/bin/python
.venv-3.%/bin/python:
	@if python3.$* -c 'import ensurepip' 2>/dev/null; then python3.$* -m venv .venv-3.$*; \
	elif conda=$$(command -v micromamba || command -v mamba || command -v conda); then \
		echo "Installing Python 3.$* from conda-forge into .venv-3.$* ..."; \
		"$$conda" create --quiet --yes --prefix $(CURDIR)/.venv-3.$* --override-channels --channel conda-forge python=3.$* pip; \
	else echo "These tests need python3.$* on the PATH, or micromamba, mamba or conda to fetch it."; exit 1; fi

.venv-apptainer/installed:
	@conda=$$(command -v micromamba || command -v mamba || command -v conda) || \
		{ echo "The cluster tests need micromamba, mamba or conda to fetch Apptainer."; exit 1; }; \
		echo "Installing Apptainer from conda-forge into .venv-apptainer ..."; rm -rf .venv-apptainer; \
		"$$conda" create --quiet --yes --prefix $(CURDIR)/.venv-apptainer --override-channels --channel conda-forge apptainer=1.4.5
	@touch $@

.venv-3.13/installed: pyproject.toml constraints.txt | .venv-3.13/bin/python
	@grep -v '^ansible-core=' constraints.txt >.venv-3.13/constraints.txt
	@.venv-3.13/bin/python -m pip install --quiet --root-user-action=ignore --constraint .venv-3.13/constraints.txt \
		--upgrade ansible-core ClusterShell hypothesis pytest --editable .
	@touch $@

.venv-3.9/installed: constraints.txt | .venv-3.9/bin/python
	@.venv-3.9/bin/python -m pip install --quiet --root-user-action=ignore --constraint constraints.txt \
		ClusterShell hypothesis Jinja2 pytest PyYAML
	@touch $@

$(FRAMEWORKS)/installed: tests/cluster/frameworks.txt | .venv/bin/pip
	@echo "Installing TensorFlow and PyTorch for the lab's nodes into $(FRAMEWORKS) ..."
	@rm -rf $(FRAMEWORKS)
	@$(BIN)/pip install --quiet --requirement $< --target $(FRAMEWORKS) --python-version $(NODE_PYTHON) --only-binary :all:
	@touch $@

.venv-libraries/downloaded: tests/cluster/libraries.txt | .venv/bin/pip
	@echo "Downloading cuDNN 9 into .venv-libraries ..."
	@rm -rf .venv-libraries
	@$(BIN)/pip download --quiet --no-deps --no-cache-dir --requirement $< --dest .venv-libraries
	@touch $@
