package refusal

import (
	"net/http"
	"regexp"
	"strings"
)

var (
	scopeParameter = regexp.MustCompile(`(?i)[ ,]scope\s*=`)
	// replacedParameter matches what a refusal for want of scopes says itself.
	replacedParameter = regexp.MustCompile(`(?i)(^|,)\s*(scope|error)\s*=\s*("[^"]*"|[^,]*)`)
)

// challengeHeader returns the value of WWW-Authenticate, as RFC 6750 defines it:
// the rule's challenge, with the scopes to ask for and, in a 403, the reason.
func (f *Facts) challengeHeader() string {
	forbidden := f.Status == http.StatusForbidden
	if len(f.Scopes) == 0 || !forbidden && scopeParameter.MatchString(f.Challenge) {
		return f.Challenge
	}
	scheme, written, _ := strings.Cut(f.Challenge, " ")
	var parameters []string
	if forbidden {
		parameters = append(parameters, `error="insufficient_scope"`)
		written = strings.Trim(replacedParameter.ReplaceAllString(written, ""), ", ")
	}
	parameters = append(parameters, `scope="`+strings.Join(f.Scopes, " ")+`"`)
	if written != "" {
		parameters = append(parameters, written)
	}
	return scheme + " " + strings.Join(parameters, ", ")
}
