PYTHON ?= python3
BIN := .venv/bin
# A set that is named four times is seen four times an epoch.
TRAINING := $(addprefix weights/,clouds winds adv adv adv adv) $(addprefix small/,adv bur liq smo)
VALIDATION := $(addsuffix -validation,weights/clouds weights/adv small/liq small/smo)
TRAIN := $(BIN)/jvolsim train metric $(addprefix data/,$(TRAINING)) --validation $(addprefix data/,$(VALIDATION))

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
	$(BIN)/python -m benchmarks.features

# Retrains the shipped weights, and scores them. Run it again to resume.
weights: .venv/.core
	for name in $(sort $(TRAINING) $(VALIDATION)); do $(BIN)/jvolsim generate datasets/$$name.toml --out data/$$name || exit; done
	$(TRAIN) --out runs/first --zoom 0.4 --steps 800 --validate-every 800
	$(TRAIN) --out runs/shipped --init runs/first --zoom 0.6 --wander 0.4 --rate 3e-3 --channel-rate 0.03 --seed 1 \
		--steps 2400 --validate-every 1200
	cp runs/shipped/weights.npz jvolsim/metric/weights.npz
	$(BIN)/python -m experiments.shipped_weights

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@
