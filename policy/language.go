package policy

import (
	"encoding/json"
	"slices"

	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
	"mcplimit/policy/rule"
	"mcplimit/policy/schema"
)

var policyFields = schema.Fields{
	schema.Optional("name", schema.Text, "The policy's name in Envoy's configuration and in metrics. The default is the file's."),
	schema.Optional("endpoints", schema.Like(schema.Texts, "/mcp"), "The HTTP paths that speak MCP. {name} in one defines an identity."),
	schema.Optional("exempt", schema.Like(schema.Texts, "/other/mcp"), "Paths on which MCP passes without limits. Anywhere else off the endpoints it gets 404."),
	schema.Optional("identity", schema.Map(schema.List(schema.Ref("source"))), "Who is calling: names, each with one or more sources, of which the first with a value wins."),
	schema.Optional("prompts", rule.PromptFields().Object(), "What count: prompts takes to be one prompt."),
	schema.Optional("rules", schema.List(schema.Ref("rule")), "The limits. Every rule that matches a request applies."),
	schema.Optional("refusals", schema.Map(refusal.Schema()), "Refusals of your own, by name."),
	schema.Optional("report", reportFields.Object(), "Tells callers what they have left."),
	schema.Optional("catalog", catalogFields.Object(), "What tools/list shows."),
	schema.Optional("more", schema.Either(moreFields.Object(), schema.Bool), "How what shrink: auto cuts is kept and read. false keeps nothing."),
	schema.Optional("capture", captureFields.Object(), "Writes each call's arguments and result to disk."),
	schema.Optional("meter", meterFields.Object(), "Keeps hourly totals of usage, for top and export."),
	schema.Optional("routes", schema.Texts, "Globs for the Envoy routes that get this policy."),
	schema.Optional("shadow", schema.Bool, "Count, log and measure, but refuse and change nothing."),
	schema.Optional("on_store_error", schema.Choice(string(Local), string(Allow), string(Refuse)), "What becomes of calls while a shared store cannot be reached."),
	schema.Optional("on_disconnect", schema.Choice("continue", "cancel"), "Whether a client's disconnect cancels its call in a session. The default is continue."),
	schema.Optional("shard", schema.Text, "An identity in every counting rule's per, by which a Redis Cluster spreads the counters."),
	schema.Optional("$schema", schema.Text, "Where an editor finds this schema. mcplimit ignores it."),
}

var selectorFields = schema.Fields{
	schema.Optional("tools", schema.Texts, "Calls of these tools. * is any characters."),
	schema.Optional("hints", schema.List(schema.Choice(hintSpellings()...)), "Calls of tools that are listed with one of these annotations."),
	schema.Optional("methods", schema.List(schema.Like(schema.Text, knownMethods...)), "These JSON-RPC methods, or GET and DELETE. The default is tools/call."),
	schema.Optional("paths", schema.Texts, "Plain HTTP requests, as in POST /auth/*."),
	schema.Optional("when", schema.Condition, "Callers who have one of the values, for every identity that is named."),
	schema.Optional("except", schema.Ref("except"), "Takes away what this selector picks."),
}

// vocabulary is the kinds of limit, and the fields that they bring.
type vocabulary struct {
	kinds              []*rule.Kind
	kindNames          []string
	options            map[*rule.Kind][]string
	inRule, inOverride []string // of any kind
}

var language = func() (v vocabulary) {
	v.kinds, v.options = rule.Kinds(), map[*rule.Kind][]string{}
	words := append(slices.Clone(selectorNames), "per")
	for _, k := range v.kinds {
		v.kindNames, v.options[k] = append(v.kindNames, k.Name), k.Options().Names()
		words = append(words, v.options[k]...)
	}
	v.inOverride = slices.Compact(slices.Sorted(slices.Values(words)))
	v.inRule = slices.Sorted(slices.Values(append(slices.Clone(v.inOverride), "name", "overrides")))
	return v
}()

// Schema returns the JSON Schema of a policy, in draft 7, which editors know best.
func Schema() ([]byte, error) {
	root := policyFields.Object()
	root.Schema, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", "mcplimit policy", schema.Definitions()
	root.Definitions["source"] = identity.Schema()
	root.Definitions["selector"], root.Definitions["except"] = selectorFields.Open(), selectorFields.Object()
	root.Definitions["rule"] = ruleSchema(root.Definitions)
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

// ruleSchema offers a kind's options once the kind is written. It defines them too.
func ruleSchema(definitions map[string]schema.Value) schema.Value {
	fields := schema.Fields{schema.Required("name", schema.Text, "Tells the rule's counters apart, and is shown in its refusals.")}
	for _, k := range language.kinds {
		fields = append(fields, k.Options()[0])
	}
	v := fields.Open()
	v.OneOf, v.AllOf = schema.EachOf(language.kindNames), []schema.Value{schema.Ref("selector")}
	for i, k := range language.kinds {
		options := k.Name + "-options"
		definitions[options] = k.Options().Open()
		names := slices.Concat(selectorNames, language.options[k])
		override := schema.Only(names, schema.Ref("selector"), schema.Ref(options))
		frame := schema.Fields{schema.Optional("overrides", schema.List(override), "Selectors with another value or other options. The first that matches wins.")}
		if k.Has(rule.Counts) {
			per := schema.Optional
			if k.Has(rule.NeedsPer) {
				per = schema.Required
			}
			frame = append(frame, per("per", schema.Texts, "One counter for each combination of these identities. Without it everybody shares one."))
		}
		names = slices.Concat([]string{"name"}, frame.Names(), names)
		v.AllOf = append(v.AllOf, schema.When(v.OneOf[i], schema.Only(names, frame.Open(), schema.Ref(options))))
	}
	return v
}
