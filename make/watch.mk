tools: $(BIN)/chromium

# The browser is the one on PATH, or else Debian's package.
$(BIN)/chromium:
	@mkdir -p $(@D)
	@command -v chromium >/dev/null || { apt-get update -qq && apt-get install -qq --yes --no-install-recommends chromium >/dev/null; } || \
		{ echo "The tests need chromium on PATH. Install it; on Debian: sudo apt-get install chromium" >&2; exit 1; }
	@ln -sf "$$(command -v chromium)" $@
