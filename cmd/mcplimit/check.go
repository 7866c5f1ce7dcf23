package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"mcplimit/cmd/internal/timeline"
	"mcplimit/envoy/inspect"
	"mcplimit/policy"
	"mcplimit/policy/conf"
)

type checkCommand struct {
	Files []string `arg:"" name:"file" help:"Policies and Envoy configurations, or directories of them."`
	JSON  bool     `help:"Print the result as JSON."`

	NoBrowsers bool `help:"No client runs in a browser, so do not warn of a configuration without CORS."`
}

// Help gives the examples in --help.
func (*checkCommand) Help() string {
	return `An Envoy configuration may be a bootstrap, a discovery file or a dump. Its routes are checked against the policies
that they hold, or that are given beside it. Warnings alone exit with 0.

Examples:

  mcplimit check policy.yaml
  mcplimit check envoy.yaml routes.yaml policies/ --json`
}

// checked is the result for one file.
type checked struct {
	File string `json:"file"`
	Kind string `json:"kind"` // "policy" or "envoy"
	OK   bool   `json:"ok"`
	// Policies names those that the file holds or uses, and Unseen those that it uses and that were not given.
	Policies []string         `json:"policies,omitempty"`
	Unseen   []string         `json:"unseen,omitempty"`
	Routes   int              `json:"routes,omitempty"`
	Filters  []inspect.Filter `json:"filters,omitempty"` // those that were taken for mcplimit's
	Problems conf.Problems    `json:"problems"`

	policy *policy.Policy
	doc    *conf.Document // of an Envoy configuration
	root   conf.Node
}

func (c *checkCommand) Run() (failure error) {
	results, unread := readAll(c.Files)
	inspectAll(results, inspect.Options{NoBrowsers: c.NoBrowsers})
	for _, r := range results {
		if r.OK = r.Problems.Err() == nil; !r.OK {
			failure = errReported
		}
	}
	if c.JSON {
		if err := printJSON(struct {
			OK    bool       `json:"ok"`
			Files []*checked `json:"files"`
		}{failure == nil && unread == nil, results}); err != nil {
			return err
		}
	} else {
		for _, r := range results {
			r.print()
		}
	}
	if unread != nil {
		return wrongCall{unread}
	}
	return failure
}

// readAll returns a result for each file that could be read, and what was wrong with the others.
func readAll(paths []string) (results []*checked, unread error) {
	results = []*checked{}
	for _, path := range paths {
		files, err := filesAt(path)
		if unread = errors.Join(unread, err); err != nil {
			continue
		}
		for _, file := range files {
			r, err := readChecked(file)
			if unread = errors.Join(unread, err); err == nil {
				results = append(results, r)
			}
		}
	}
	return results, unread
}

func readChecked(file string) (*checked, error) {
	text, err := policy.ReadText(file, inspect.MaxFileBytes)
	if err != nil {
		return nil, err
	}
	r := &checked{File: file, Kind: "envoy", Problems: conf.Problems{}}
	switch r.doc, r.root = conf.Read(file, text); {
	case inspect.IsEnvoy(r.root):
		return r, nil
	case inspect.IsManifest(r.root):
		return nil, fmt.Errorf("%s is a Kubernetes manifest; check what Envoy gets from it, as `istioctl proxy-config all POD -o json` or `egctl config envoy-proxy all` prints", file)
	case timeline.IsTests(r.root):
		return nil, fmt.Errorf("%s holds tests, not a policy; run them with mcplimit test, and keep them in a folder of their own", file)
	case len(text) > policy.MaxFileBytes:
		return nil, fmt.Errorf("%s is larger than the %d MiB that a policy may be", file, policy.MaxFileBytes>>20)
	}
	p, problems := policy.Parse(file, text)
	if r.Kind, r.policy, r.Problems = "policy", p, append(r.Problems, problems...); p != nil {
		r.Policies = []string{p.Name}
	}
	return r, nil
}

// inspectAll checks the Envoy configurations against the policies.
func inspectAll(results []*checked, options inspect.Options) {
	var roots []conf.Node
	var loaded []*policy.Policy
	broken := false
	for _, r := range results {
		if r.Kind == "envoy" {
			roots = append(roots, r.root)
		} else {
			loaded, broken = append(loaded, r.policy), broken || r.policy == nil
		}
	}
	if broken { // it may be the one that a route names
		loaded = nil
	}
	summaries := inspect.Check(roots, loaded, options)
	for _, r := range results {
		if s := summaries[r.root]; s != nil {
			r.Routes, r.Filters, r.Policies, r.Unseen = s.Routes, s.Filters, s.Policies, s.Unseen
			r.Problems = append(r.Problems, r.doc.Problems()...)
		}
	}
}

func (r *checked) print() {
	for _, problem := range r.Problems {
		fmt.Fprintln(os.Stderr, problem)
	}
	if !r.OK {
		return
	}
	words := []string{"ok"}
	if r.Kind == "envoy" {
		words = append(words, fmt.Sprintf("Envoy configuration, routes through mcplimit: %d", r.Routes))
	}
	if r.Policies != nil {
		words = append(words, policyWords(r.Policies))
	}
	if r.Unseen != nil {
		words = append(words, "not checked against "+policyWords(r.Unseen)+", for which no valid file was given")
	}
	fmt.Printf("%s: %s\n", r.File, strings.Join(words, ", "))
	for _, filter := range r.Filters {
		if filter.Module {
			fmt.Printf("%s: mcplimit is the filter %q, which is the module\n", r.File, filter.Name)
		} else {
			fmt.Printf("%s: mcplimit is the filter %q, which calls the cluster %q\n", r.File, filter.Name, filter.Cluster)
		}
	}
}

func policyWords(names []string) string {
	if len(names) == 1 {
		return fmt.Sprintf("policy %q", names[0])
	}
	return fmt.Sprintf("%d policies", len(names))
}
