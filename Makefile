PYTHON ?= python3
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
BIN = .venv/bin
# Some pinned versions have no wheels past Python 3.14, so a newer Python takes the newest releases.
PINNED = $(shell $(BIN)/python -c 'import sys; print("yes" * (sys.version_info < (3, 15)))')
PIP = $(BIN)/pip install --quiet $(if $(PINNED),-c constraints.txt)
STUBS ?= shared

.PHONY: demo install test test-long lint format proto dashboards smoke lock

demo: .venv/runs
	$(BIN)/neuroslot up --start --data .demo

install: .venv/develops

test: .venv/develops
	$(BIN)/pytest -q -m 'not long'

test-long: .venv/develops
	$(BIN)/pytest -q -m long

lint: .venv/develops
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/develops
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

proto: .venv/develops
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -I proto --python_out=$(STUBS) --grpc_python_out=$(STUBS) \
	  --mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS) proto/neuroslot/v1/*.proto

dashboards: .venv/develops
	$(BIN)/python deploy/grafana/dashboards.py

smoke:
	docker compose up --build --detach --wait
	docker compose exec -T registry python /opt/deploy/smoke.py http://registry:8000 http://grafana:3000
	docker compose exec -T registry neuroslot doctor

lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/runs: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing neuroslot into .venv"
	$(PIP) -e .
	touch $@

# PyPI's torch for Linux brings gigabytes of CUDA, so a local wheel comes first, then the CPU index.
.venv/develops: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --no-deps --no-index torch 2>/dev/null || $(PIP) --no-deps -i $(TORCH_INDEX) torch
	$(PIP) -e '.[bench,carracing,cluster,dev]'
	touch $@ .venv/runs
