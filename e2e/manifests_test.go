package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// oldestSchemas returns the schemas of the oldest Istio and Envoy Gateway that the manual names, by API version and kind.
func oldestSchemas(t *testing.T) map[string]gjson.Result {
	files, _ := filepath.Glob(toolsDir + "/crds/*.yaml")
	if files == nil {
		t.Fatal("this test needs the definitions of the custom resources; run make tools")
	}
	schemas := map[string]gjson.Result{}
	for _, file := range files {
		for _, definition := range readManifests(t, readFile(t, file)).objects {
			for _, version := range definition.Get("spec.versions").Array() {
				name := definition.Get("spec.group").Str + "/" + version.Get("name").Str + " " + definition.Get("spec.names.kind").Str
				schemas[name] = version.Get("schema.openAPIV3Schema")
			}
		}
	}
	return schemas
}

// unknownFields returns the paths of the members that an API server would refuse, since the schema lacks them.
func unknownFields(value, schema gjson.Result, path string) (unknown []string) {
	properties := schema.Get("properties")
	for key, child := range value.ForEach {
		switch property := properties.Get(gjson.Escape(key.Str)); {
		case value.IsArray():
			unknown = append(unknown, unknownFields(child, schema.Get("items"), path)...)
		case !properties.Exists(): // a scalar, a map, or anything at all
		case property.Exists():
			unknown = append(unknown, unknownFields(child, property, path+"."+key.Str)...)
		default:
			unknown = append(unknown, path+"."+key.Str)
		}
	}
	return unknown
}

func validateSpec(t *testing.T, spec, schema gjson.Result) error {
	decode := func(value gjson.Result) any {
		decoded, err := jsonschema.UnmarshalJSON(strings.NewReader(value.Raw))
		must(t, err)
		return decoded
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020) // in which a format, such as Kubernetes's own "duration", is only a note
	must(t, compiler.AddResource("spec.json", decode(schema)))
	compiled, err := compiler.Compile("spec.json")
	must(t, err)
	return compiled.Validate(decode(spec))
}

func TestManifestsFitTheOldestControlPlanes(t *testing.T) {
	t.Parallel()
	schemas := oldestSchemas(t)
	b := workbench(t, readFile(t, "../envoy/reference/policy.yaml"))
	for _, flags := range []string{
		"--for istio-sidecar --selector app=mcp --upstream :3000 --trusted-hops 1",
		"--for istio-gateway --gateway public --host mcp.example.com",
		"--for istio-gateway --selector istio=ingressgateway --host mcp.example.com --route mcp",
		"--for istio-waypoint --gateway waypoint --upstream mcp:3000",
		"--for envoy-gateway --gateway ingress/public --route mcp --host mcp.example.com",
	} {
		text := b.command(strings.Fields("envoy policy.yaml --filter mcplimit.mcp:9002 --namespace tools " + flags)...)
		for name, object := range readManifests(t, text).objects {
			schema := schemas[object.Get("apiVersion").Str+" "+object.Get("kind").Str].Get("properties.spec")
			if !schema.Exists() {
				t.Errorf("%s: there is no definition for %s", flags, name)
				continue
			}
			unknown := unknownFields(object.Get("spec"), schema, "spec")
			if err := validateSpec(t, object.Get("spec"), schema); err != nil || unknown != nil {
				t.Errorf("%s: %s has the unknown fields %v, and the error %v", flags, name, unknown, err)
			}
		}
	}
}
