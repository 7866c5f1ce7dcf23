package service

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

func TestANewConfigurationFindsThePolicyThatWasWrittenForIt(t *testing.T) {
	for _, name := range []string{"tools", ""} {
		const text = "name: tools\nendpoints: %s"
		config := configFor(t, fmt.Sprintf(text, "/old"), "")
		s := openAPI(t, config).service
		serves := func(endpoint string) {
			t.Helper()
			proxy := s.Proxies.Meet(fmt.Sprintf(`{"policy":%q,"endpoints":[%q]}`, name, endpoint))
			p, err := proxy.Serve(s.Policies.Loaded()[0])
			must(t, err)
			if got := p.EndpointGlobs(); !slices.Equal(got, []string{endpoint}) {
				t.Fatalf("the configuration for %s got the policy for %s", endpoint, got)
			}
		}
		serves("/old")
		must(t, os.WriteFile(config.Policies[0], fmt.Appendf(nil, text, "/new"), 0o600))
		serves("/new")
		serves("/old")
	}
}
