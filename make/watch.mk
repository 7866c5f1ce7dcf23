tools: $(BIN)/chromium $(BIN)/promtool

.PHONY: lint-console
lint: lint-console
lint-console: $(CLIENTS)
	cd service/console && $(NODE) $(CURDIR)/e2e/clients/node_modules/.bin/biome check --error-on-warnings .
	$(NODE) e2e/clients/node_modules/.bin/tsc --project service/console

# These programs are the ones on PATH, or else Debian's. conda-forge's Prometheus comes without promtool.
$(BIN)/chromium:
	@mkdir -p $(@D)
	@if command -v chromium >/dev/null; then \
		ln -sf "$$(command -v chromium)" $@; \
	elif make/chromium.sh $(TOOLS)/chromium; then \
		ln -sf $(TOOLS)/chromium/chromium $@; \
	else \
		echo "The tests need Chromium. Install it, so that chromium is on PATH." >&2; exit 1; \
	fi

# With lists and a cache of its own, apt needs no root.
OWN_APT = apt-get -qq -o Debug::NoLocking=true -o APT::Sandbox::User=$$(id -un) \
	-o Dir::State::Lists=$(TOOLS)/debian/lists -o Dir::Cache=$(TOOLS)/debian

$(BIN)/promtool:
	@mkdir -p $(@D) $(TOOLS)/debian/lists/partial
	@if command -v promtool >/dev/null; then \
		ln -sf "$$(command -v promtool)" $@; \
	elif cd $(TOOLS)/debian && $(OWN_APT) update && $(OWN_APT) download prometheus; then \
		dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool && rm prometheus_*.deb && ln -sf $(TOOLS)/debian/usr/bin/promtool $@; \
	else \
		echo "The tests need promtool, which comes with Prometheus. Install it." >&2; exit 1; \
	fi
