// Command istio prints the listeners, routes and clusters that Istio's own
// generator makes for one proxy, given a cluster's objects on standard input.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"istio.io/istio/pilot/pkg/model"
	"istio.io/istio/pilot/pkg/util/protoconv"
	"istio.io/istio/pilot/test/xds"
	"istio.io/istio/pkg/test"
	"k8s.io/apimachinery/pkg/labels"
)

func main() {
	kind := flag.String("type", "sidecar", "sidecar, router or waypoint")
	namespace := flag.String("namespace", "default", "the proxy's namespace")
	podLabels := flag.String("labels", "", "its labels, as a=b,c=d")
	ip := flag.String("ip", "", "its address")
	out := flag.String("out", "", "the file to write, since Istio logs to standard output")
	flag.Parse()
	err := test.Wrap(func(t test.Failer) {
		set, err := labels.ConvertSelectorToLabelsMap(*podLabels)
		must(t, err)
		objects, err := io.ReadAll(os.Stdin)
		must(t, err)
		text, err := protojson.MarshalOptions{Multiline: true}.Marshal(generate(t, string(objects), &model.Proxy{
			Type: model.NodeType(*kind), ConfigNamespace: *namespace, Labels: set, IPAddresses: []string{*ip},
			Metadata: &model.NodeMetadata{Labels: set, Namespace: *namespace, IstioVersion: "1.31.0", ClusterID: "Kubernetes"},
		}))
		must(t, err)
		must(t, os.WriteFile(*out, text, 0o600))
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func generate(t test.Failer, objects string, proxy *model.Proxy) *discovery.DiscoveryResponse {
	server := xds.NewFakeDiscoveryServer(t, xds.FakeOptions{ConfigString: objects, KubernetesObjectString: objects})
	proxy = server.SetupProxy(proxy)
	listeners := server.Listeners(proxy)
	all := &discovery.DiscoveryResponse{}
	add(all, listeners)
	add(all, server.RoutesFromListeners(proxy, listeners))
	add(all, server.Clusters(proxy))
	return all
}

func add[M proto.Message](to *discovery.DiscoveryResponse, resources []M) {
	for _, resource := range resources {
		to.Resources = append(to.Resources, protoconv.MessageToAny(resource))
	}
}

func must(t test.Failer, err error) {
	if err != nil {
		t.Fatal(err)
	}
}
