# Needs only Python 3.11 or later. uv is put in .tools/, and the locked dependencies in .venv/.
PYTHON ?= python3
BIN := .venv/bin
# The tests and the benchmark start the command hundreds of times. It must not be compiled anew for each.
unexport PYTHONDONTWRITEBYTECODE
# The slowest to load and drive: the SDKs of Anthropic, Google and Microsoft, the chats' own APIs, and the examples.
CLIENTS := tests/assistant tests/providers tests/chat/whatsapp tests/chat/test_telegram.py tests/chat/test_waha.py tests/examples

.PHONY: demo test slow clients frameworks coding-agents paid-twice roundcube stack lint docs benchmark soak fuzz

demo: .venv/.synced
	$(BIN)/gateway demo $(ARGS)

# The quick suite; with Dovecot and mutt if they are installed.
test: .venv/.synced
	$(BIN)/pytest -q -n 4 --dist worksteal -m "not slow" $(CLIENTS:%=--ignore=%) $(ARGS)

# The assistant, Gmail, Microsoft, the chat providers and the examples, against local stand-ins.
clients: .venv/.synced
	$(BIN)/pytest -q -n 4 --dist worksteal -m "not slow" $(CLIENTS) $(ARGS)

# A kill, a full disk and a power cut at every step, and other slow tests.
slow: .venv/.synced
	$(BIN)/pytest -q -n 3 --dist worksteal -m slow $(ARGS)

# The adapters, Claude Code and both distributions, with the real packages.
frameworks: .venv/.synced
	.tools/bin/uv sync --frozen --quiet --inexact --compile-bytecode --group frameworks
	$(BIN)/pytest -q tests/frameworks $(or $(ARGS),-n 2)

# The hook under Claude Code, Codex and Gemini CLI.
coding-agents: .venv/.synced .tools/coding-agents/.installed
	$(BIN)/pytest -q tests/coding_agents $(ARGS)

paid-twice:
	$(MAKE) --silent frameworks ARGS="-s -k paid_twice"

# Answers requests in real Roundcube and Chromium.
roundcube: .venv/.synced | .venv/roundcube
	.tools/bin/uv sync --frozen --quiet --inexact --group roundcube
	$(BIN)/pytest -q tests/roundcube $(ARGS)

# The guide for teams, a stop and a restore, on real mail servers. Needs root.
stack: .venv/.synced | .venv/stack
	$(MAKE) --no-print-directory --jobs 3 --output-sync stack-dovecot stack-cyrus stack-courier

stack-%: .venv/.synced | .venv/stack
	IMAP_SERVER=$* tests/stack/inside.sh .venv/stack $(BIN)/pytest -q -p no:cacheprovider tests/stack $(ARGS)

lint: .venv/.synced
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: .venv/.synced
	$(BIN)/python -m docs.generate

benchmark: .venv/.synced
	$(BIN)/python -m experiments.benchmark $(ARGS)

soak: .venv/.synced
	$(BIN)/python -m experiments.soak $(ARGS)

# Not locked: each Python version needs another atheris.
fuzz: .venv/.synced
	.tools/bin/uv pip install --quiet --python $(BIN)/python atheris
	$(BIN)/python -m experiments.fuzz $(ARGS)

.venv/.synced: pyproject.toml uv.lock | .tools/bin/uv
	.tools/bin/uv sync --frozen --quiet --compile-bytecode --python "$$(command -v $(PYTHON))"
	touch $@

# Needs Node 20. Of the packages' scripts, only the one that puts Claude Code's program in place is run.
.tools/coding-agents/.installed: tests/coding_agents/package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error
	cd $(@D) && node node_modules/@anthropic-ai/claude-code/install.cjs
	touch $@

# Unpacked, since installing it would bring a web server and a database.
.venv/roundcube: | .venv/.synced
	rm -rf $@.part && mkdir $@.part
	cd $@.part && apt-get download -qq roundcube-core && dpkg -x roundcube-core_*.deb .
	ln -s /usr/share/javascript $@.part/usr/share/javascript
	mv $@.part $@

.venv/stack: | .venv/.synced
	tests/stack/unpack.sh $@

.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --target .tools uv \
		|| ($(PYTHON) -m venv .tools && .tools/bin/pip install --quiet uv)
