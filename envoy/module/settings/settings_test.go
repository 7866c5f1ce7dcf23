package settings

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func TestSettingsGiveTheFlagsOfServeAndTheEnvironmentGivesTheRest(t *testing.T) {
	t.Setenv("MCPLIMIT_ADMIN_TOKEN", "hunter2")
	given, err := Parse(`{"flags": ["--policy=/a\\,b.yaml", "--policy", "/c", "--store=memory", "--max-body=2MiB"], "policy": "c"}`)
	if err != nil {
		t.Fatal(err)
	}
	config, err := given.Config()
	if err != nil || strings.Join(config.Policies, " ") != "/a,b.yaml /c" || config.Limits.MaxBody != 2<<20 ||
		config.StoreName() != "memory" || config.AdminToken != "hunter2" || given.Policy != "c" {
		t.Errorf("%+v %v", config, err)
	}
}

var wrong = map[string]string{
	``:                                       "has no filter_config",
	`--policy a.yaml`:                        "write one such as",
	`{"flag": []}`:                           `unknown field "flag"`,
	`{"flags": "--store=memory"}`:            "write one such as",
	`{} {}`:                                  "text follows",
	`{"flags": ["--help"]}`:                  "unknown flag --help",
	`{"flags": ["--listen=:9002"]}`:          "unknown flag --listen",
	`{"flags": ["--max-body=0"]}`:            "more than 0",
	`{"flags": ["redis://:hunter2@host:1"]}`: "unexpected argument redis://***@host",
}

func TestWrongSettingsAreRefusedWithTheReason(t *testing.T) {
	for text, want := range wrong {
		given, err := Parse(text)
		if err == nil {
			_, err = given.Config()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

// A panic or an exit here would be Envoy's.
func FuzzSettings(f *testing.F) {
	f.Add(`{"flags": ["--policy=a", "--store=redis://a:1/2?cluster=true", "--trace-endpoint=http://a"], "guard": true}`)
	for text := range wrong {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		given, err := Parse(text)
		if err != nil {
			return
		}
		written, _ := json.Marshal(given)
		if again, err := Parse(string(written)); err != nil || !reflect.DeepEqual(again, given) {
			t.Fatalf("%+v was read again as %+v (%v)", given, again, err)
		}
		config, err := given.Config()
		if err == nil && (config.Limits.MaxBody <= 0 || config.Limits.MaxResult <= 0 || config.MaxInline <= 0) {
			t.Fatalf("a limit is not positive: %+v", config)
		}
	})
}
