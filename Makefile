PYTHON ?= python3
BIN := .venv/bin
VALIDATION := --validation data/adv-validation data/bur-validation

.PHONY: demo test lint bench weights

demo: .venv/.core
	$(BIN)/jvolsim demo --report build/demo.html --overwrite

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks

# Retrains the shipped weights. Run it again to resume.
weights: .venv/.core
	for recipe in datasets/*.toml; do $(BIN)/jvolsim generate $$recipe --out data/$$(basename $$recipe .toml) || exit; done
	$(BIN)/jvolsim train metric data/adv-train data/bur-train $(VALIDATION) \
		--out runs/first --steps 3500 --validate-every 500
	$(BIN)/jvolsim train metric data/adv-train data/bur-train data/bur-more data/bur-more $(VALIDATION) \
		--out runs/shipped --init runs/first --steps 1800 --validate-every 300 --drift 0.15 --seed 1
	cp runs/shipped/weights.npz jvolsim/metric/weights.npz
	$(BIN)/jvolsim evaluate shipped data/adv-unseen data/bur-unseen

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
