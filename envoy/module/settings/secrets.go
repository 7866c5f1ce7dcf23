package settings

import (
	"net/url"
	"strings"
)

// IsSecret reports whether a flag's value must stay out of Envoy's configuration. name has no leading hyphens.
func IsSecret(name, value string) bool {
	if strings.HasSuffix(name, "-password") || strings.HasSuffix(name, "-token") || strings.HasSuffix(name, "-secret") {
		return true
	}
	if !strings.Contains(value, "://") {
		return false
	}
	address, err := url.Parse(value)
	if err != nil {
		return true // A password is the likeliest part to break a URL.
	}
	return address.User != nil && (name != "store" || hasPassword(address)) ||
		strings.Contains(strings.ToLower(address.RawQuery), "password") || name == "webhook" && address.RawQuery != ""
}

func hasPassword(address *url.URL) bool {
	password, _ := address.User.Password()
	return password != ""
}
