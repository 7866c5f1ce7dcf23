// Package inspect reads Envoy's own configuration. It checks the policies that
// are written there, and the settings that would break or bypass a policy.
// Whether Envoy accepts the rest is left to Envoy.
package inspect

import (
	"slices"
	"strings"

	"mcplimit/policy"
	"mcplimit/policy/conf"
)

// MaxFileBytes is the size of the largest configuration. A mesh's dump has some MiB.
const MaxFileBytes = 32 << 20

// IsEnvoy reports whether a document is a bootstrap, a discovery file, a dump, or a part of one.
func IsEnvoy(root conf.Node) bool {
	if elements := root.Elements(); elements != nil {
		root = elements[0]
	}
	return slices.ContainsFunc([]string{
		"static_resources", "dynamic_resources", "resources", "configs", "filter_chains", "http_filters", "virtual_hosts", "clusters",
	}, node{root}.has)
}

// IsManifest reports whether a document is a Kubernetes object.
func IsManifest(root conf.Node) bool { return node{root}.has("api_version") && node{root}.has("kind") }

// chain is an http_connection_manager.
type chain struct {
	node
	listener  node
	transport node   // the transport socket of its filter chain
	filters   []node // those that call mcplimit
}

// inspection is the parts of all the files, and what has been learnt of them.
type inspection struct {
	options          Options
	chains           []*chain
	tables, clusters []node // tables are route configurations that no chain holds
	discovers        bool   // Envoy learns of more clusters as it runs
	used             bool   // some request passes mcplimit
	reach            reach
	supply           supply
	loaded           *policy.Set
	inline           map[node]*policy.Policy
	summaries        map[conf.Node]*Summary // by root
}

// Options say what the configuration need not do.
type Options struct {
	// NoBrowsers is set if no client runs in a browser, so that CORS is of no use.
	NoBrowsers bool
}

// Filter is an ext_proc filter or a module that was taken for mcplimit's.
type Filter struct {
	Name string `json:"name"`
	// Cluster is the one that it calls or, with Google's gRPC client, the address.
	Cluster string `json:"cluster,omitempty"`
	// Module is set if mcplimit runs inside Envoy.
	Module bool `json:"module,omitempty"`
}

// Summary says what was found in one file.
type Summary struct {
	// Routes counts those that pass through mcplimit.
	Routes int
	// Policies names those that the routes were checked against, and Unseen those that were not given.
	Policies, Unseen []string
	Filters          []Filter
}

// Check adds problems to the documents of the roots, which are taken as parts
// of one Envoy's configuration. loaded are the policies that serve would load.
func Check(roots []conf.Node, loaded []*policy.Policy, options Options) map[conf.Node]*Summary {
	in := inspection{options: options, loaded: policy.NewSet(1), inline: map[node]*policy.Policy{}, summaries: map[conf.Node]*Summary{}}
	in.loaded.Replace(slices.Clone(loaded))
	in.reach.done = map[string]bool{}
	in.supply = supply{routes: map[*policy.Policy][]*route{}, endpoints: map[*route]bool{}}
	for _, root := range roots {
		in.summaries[root] = &Summary{}
		in.gather(node{root}, node{}, node{})
	}
	in.findFilters()
	in.checkModules()
	orphans := slices.Clone(in.tables)
	for _, c := range in.chains {
		name := c.get("rds.route_config_name")
		table := first(c.get("route_config"), find(in.tables, name))
		orphans = slices.DeleteFunc(orphans, func(other node) bool { return other == table })
		if !table.Present() && c.filters != nil {
			first(name, c.node).Warnf("these routes were not checked; give check the file that holds them too")
			in.checkRoute(&route{chain: c, filter: c.filters[0]})
			in.reach.partial = true
		}
		in.checkTable(c, table)
	}
	for _, table := range orphans {
		in.checkTable(&chain{}, table)
	}
	if i := slices.IndexFunc(in.chains, func(c *chain) bool { return c.filters != nil }); i >= 0 && !in.used {
		in.chains[i].filters[0].Errorf("no route to a server passes this filter, so nothing is limited; enable it on the MCP server's routes")
	} else if in.chains == nil && !in.used && roots != nil {
		roots[0].Errorf("these files have no http_filters and no route with a policy, so nothing shows that calls pass mcplimit; give check the listener's file too")
	}
	in.reach.check()
	in.supply.check()
	for _, s := range in.summaries {
		s.Policies, s.Unseen = distinct(s.Policies), distinct(s.Unseen)
	}
	return in.summaries
}

func (in *inspection) gather(n, listener, transport node) {
	switch {
	case n.isA("BootstrapConfigDump"): // the rest of the dump has all that is in force
		return
	case n.has("http_filters"):
		in.chains = append(in.chains, &chain{node: n, listener: listener, transport: transport})
		in.clusters = append(in.clusters, n.list("clusters")...) // as `mcplimit envoy --for filter` lays them out
		return
	case n.has("virtual_hosts"):
		in.tables = append(in.tables, n)
		return
	case n.isA("Cluster"):
		in.clusters = append(in.clusters, n)
		return
	case n.has("filter_chains") || n.has("default_filter_chain"):
		listener = n
	case n.has("transport_socket"):
		transport = n.get("transport_socket")
	case n.has("cds_config"):
		in.discovers = true
	}
	in.clusters = append(in.clusters, n.list("clusters")...)
	for _, value := range n.Pairs() {
		in.gather(node{value}, listener, transport)
	}
	for _, element := range n.Elements() {
		in.gather(node{element}, listener, transport)
	}
}

// find returns the resource of that name, from the name's own file if it is there.
func find(resources []node, name node) (found node) {
	for _, r := range resources {
		if name.Present() && r.text("name") == name.Scalar() && (!found.Present() || r.SameFile(name.Node)) {
			found = r
		}
	}
	return found
}

// findFilters takes the ext_proc filters that something marks as mcplimit's. Any other may be somebody else's.
func (in *inspection) findFilters() {
	var unmarked node
	found := false
	for _, c := range in.chains {
		for _, filter := range c.list("http_filters") {
			switch {
			case isOurs(filter):
				found = true
				c.filters = append(c.filters, filter)
				in.summarizeFilter(filter)
			case filter.is("ExternalProcessor"):
				unmarked = first(unmarked, filter)
			}
		}
	}
	switch {
	case found || in.chains == nil:
	case unmarked.Present():
		named := describe(unmarked)
		unmarked.Errorf("no filter calls mcplimit: nothing marks the filter %q or its cluster %q as ours; if it is, put "+
			"mcplimit in either name, and if not, add the one that `mcplimit envoy --for filter` prints", named.Name, named.Cluster)
	default:
		in.chains[0].get("http_filters").Errorf("no filter calls mcplimit, so nothing is limited; add the one that `mcplimit envoy --for filter` prints")
	}
}

// isOurs reports whether a filter is the module, or an ext_proc that has mcplimit in its name or its cluster's, sends a
// policy, or takes mcplimit's metadata.
func isOurs(filter node) bool {
	if !filter.is("ExternalProcessor") {
		return isModule(filter)
	}
	config, named := filter.get("typed_config"), describe(filter)
	return strings.Contains(named.Name, namespace) || strings.Contains(named.Cluster, namespace) ||
		policyEntry(config.list("grpc_service.initial_metadata")).Present() ||
		slices.Contains(config.texts("metadata_options.receiving_namespaces.untyped"), namespace)
}

func describe(filter node) Filter {
	service := filter.get("typed_config.grpc_service")
	cluster := first(service.get("envoy_grpc.cluster_name"), service.get("google_grpc.target_uri"))
	return Filter{Name: filter.text("name"), Cluster: cluster.Scalar(), Module: isModule(filter)}
}

func (in *inspection) summarizeFilter(filter node) {
	named := describe(filter)
	for root, s := range in.summaries {
		if root.SameFile(filter.Node) && !slices.Contains(s.Filters, named) {
			s.Filters = append(s.Filters, named)
		}
	}
}

// policyEntry returns the value of the last entry of gRPC metadata that picks a policy.
func policyEntry(entries []node) (value node) {
	for _, entry := range entries {
		if entry.get("key").Is(policy.MetadataKey) {
			value = entry.get("value")
		}
	}
	return value
}

func (in *inspection) summarize(r *route) {
	in.used = true
	for root, s := range in.summaries {
		if !root.SameFile(r.Node) {
			continue
		}
		if s.Routes++; r.policy != nil {
			s.Policies = append(s.Policies, r.policy.Name)
		} else if r.unseen != "" {
			s.Unseen = append(s.Unseen, r.unseen)
		}
	}
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
