package inspect

import (
	"slices"
	"strings"

	"mcplimit/envoy/module/settings"
	"mcplimit/policy"
	"mcplimit/policy/identity"
)

// The checks here are about mcplimit as a dynamic module.

func isModule(filter node) bool {
	return filter.is("DynamicModuleFilter") && filter.text("typed_config.filter_name") == settings.FilterName
}

// moduleSettings returns a module's settings and their place. They are written as a Struct, or as JSON in a string.
func moduleSettings(filter node) (settings.Settings, node, error) {
	value := filter.get("typed_config.filter_config.value")
	text := value.Scalar()
	if value.IsMap() {
		text = value.Literal()
	}
	given, err := settings.Parse(text)
	return given, first(value, filter), err
}

// checkModules checks what does not depend on a route, in each filter that is the module.
func (in *inspection) checkModules() {
	var flags [][]string
	for _, c := range in.chains {
		for _, filter := range c.filters {
			if !isModule(filter) {
				continue
			}
			checkLibrary(filter.get("typed_config"))
			given, at, err := moduleSettings(filter)
			if err == nil {
				_, err = given.Config()
			}
			if err != nil {
				at.Errorf("Envoy rejects this listener: %v", err)
				continue
			}
			flags = append(flags, given.Flags)
			if !slices.Equal(given.Flags, flags[0]) {
				at.Errorf("Envoy rejects this listener: all filters of one Envoy share one mcplimit, so give them the same flags")
			}
			checkSecrets(given.Flags, at)
		}
	}
}

func checkLibrary(config node) {
	loading := config.get("dynamic_module_config")
	loading.get("module.remote").Errorf("if this fetch fails, Envoy lets every call pass without limits; load a local file")
	if !loading.get("do_not_close").yes() {
		first(loading, config).Warnf("a Go library cannot be unloaded safely; add do_not_close: true")
	}
	if n := config.get("terminal_filter"); n.yes() {
		n.Errorf("mcplimit passes calls on to the router; remove this")
	}
}

func checkSecrets(flags []string, at node) {
	for i, flag := range flags {
		name, value, hasValue := strings.Cut(flag, "=")
		if !hasValue && i+1 < len(flags) {
			value = flags[i+1]
		}
		if name, isFlag := strings.CutPrefix(name, "--"); isFlag && settings.IsSecret(name, value) {
			at.Warnf("--%s holds a secret, which Envoy's admin port shows; give it as a variable in Envoy's environment", name)
		}
	}
}

// state returns the format string by which a filter before the module sets a key of the filter state.
func (r *route) state(key string) (format node) {
	for _, filter := range r.filtersBefore() {
		if !strings.Contains(filter.get("typed_config").key("@type").Scalar(), ".set_filter_state.") || !r.runs(filter) {
			continue
		}
		for _, entry := range slices.Concat(filter.list("typed_config.on_request_headers"), r.settingsOf(filter).list("on_request_headers")) {
			if entry.get("object_key").Is(key) {
				format = first(entry.get("format_string.text_format_source.inline_string"), entry.get("format_string.text_format"), entry)
			}
		}
	}
	return format
}

// moduleChoice returns what picks the route's policy, as a format string, and its place.
func (r *route) moduleChoice() (format string, at node) {
	if at = r.state(settings.PolicyKey); at.Present() {
		return at.Scalar(), at
	}
	given, at, _ := moduleSettings(r.filter) // checkModules reports the error
	return strings.ReplaceAll(given.Policy, "%", "%%"), at
}

// checkHandedOver checks that the module is given what the policy reads and a module cannot.
func (r *route) checkHandedOver(p *policy.Policy, needs identity.Needs) {
	for _, entry := range settings.StateFor(needs) {
		if !r.state(entry.Key).Present() {
			r.filter.Errorf("the policy %q reads %s; before this filter, have set_filter_state set %s to %s, "+
				"as `mcplimit envoy --for filter --module` does", p.Name, entry.Source, entry.Key, entry.Format)
		}
	}
}

// checkRouteSettings finds settings for one route, which the module does not take.
func (r *route) checkRouteSettings() {
	own := r.settingsOf(r.filter)
	if own.isA("DynamicModuleFilterPerRoute") || own.get("config").isA("DynamicModuleFilterPerRoute") {
		own.Errorf("the module takes no settings for a route, so Envoy rejects these routes; name the policy in the route's metadata")
	}
}
