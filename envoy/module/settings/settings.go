// Package settings is what Envoy's configuration tells the module. The module reads it, and `mcplimit envoy` and
// `mcplimit check` write and inspect it, so it needs no C compiler.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/alecthomas/kong"

	"mcplimit/service"
)

// FilterName is the filter_name under which the library offers its filter.
const FilterName = "mcplimit"

// PortOperator stands for the port of a listener that lets the system choose one.
const PortOperator = "%DOWNSTREAM_DIRECT_LOCAL_PORT%"

// Settings are the filter_config of one filter, which Envoy hands over as JSON.
type Settings struct {
	// Flags are those of `mcplimit serve` that do not concern gRPC. All filters of one Envoy have the same.
	Flags []string `json:"flags"`
	// Policy names the policy for this filter's requests, unless their filter state has a PolicyKey.
	// With neither, a policy is picked by the route's name.
	Policy string `json:"policy,omitempty"`
	// Provides says what the configuration provides to the policy, in the JSON of package provision.
	Provides string `json:"provides,omitempty"`
	// Guard is set if Envoy asks for a token only on the endpoints. MCP on any other path is then always refused.
	Guard bool `json:"guard,omitempty"`
	// Server is where mcplimit reaches the server to cancel its work. It may hold PortOperator.
	Server string `json:"server,omitempty"`
}

// Parse reads a filter_config.
func Parse(text string) (Settings, error) {
	const example = `{"flags": ["--policy=/etc/mcplimit/policy.yaml"]}`
	var s Settings
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&s)
	switch {
	case errors.Is(err, io.EOF):
		return Settings{}, errors.New("the filter has no filter_config; write one such as " + example)
	case err != nil:
		return Settings{}, fmt.Errorf("filter_config: %w; write one such as %s", err, example)
	case strings.TrimSpace(text[decoder.InputOffset():]) != "":
		return Settings{}, errors.New("filter_config: text follows the settings; write one object such as " + example)
	}
	return s, nil
}

// credentials matches the user and password in a URL, which the parser repeats if the URL is misplaced.
var credentials = regexp.MustCompile(`://.*@`)

// Config returns what the flags ask for. As for `mcplimit serve`, the MCPLIMIT_* variables give the flags that are
// left out, which is how passwords and tokens stay out of Envoy's configuration.
func (s Settings) Config() (service.Config, error) {
	var flags service.Flags
	parser, err := kong.New(&flags, kong.NoDefaultHelp(), kong.DefaultEnvars("MCPLIMIT"), kong.Vars(service.FlagDefaults()))
	if err != nil {
		return service.Config{}, err
	}
	_, err = parser.Parse(s.Flags)
	if err != nil {
		return service.Config{}, errors.New("filter_config: flags: " + credentials.ReplaceAllString(err.Error(), "://***@"))
	}
	return flags.Config()
}
