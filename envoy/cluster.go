package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

type address struct {
	Host, Path string
	Port       uint64
	Named      bool // Host must be looked up
}

func parseAddress(flag, text, defaultHost string) (address, error) {
	if path, ok := strings.CutPrefix(text, "unix:"); ok && path != "" {
		return address{Path: path}, nil
	}
	host, port, err := net.SplitHostPort(text)
	a := address{Host: cmp.Or(host, defaultHost)}
	if err == nil {
		a.Port, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return address{}, fmt.Errorf("%s %s: write HOST:PORT, such as 127.0.0.1:3000, or unix:PATH", flag, text)
	}
	_, err = netip.ParseAddr(a.Host)
	a.Named = err != nil
	return a, nil
}

// cluster is something that Envoy connects to.
type cluster struct {
	Name      string
	Addresses []address
	Named     bool // some address must be looked up
	// Replicated is set for a filter that may have several replicas, of which any may be restarting.
	Replicated bool
	TLS        *clientTLS
}

// clientTLS names PEM files. The server's certificate must be for one of the cluster's hosts.
type clientTLS struct {
	CA, Cert, Key string
	HTTP2         bool
}

func parseCluster(name, flag string, texts ...string) (cluster, error) {
	c := cluster{Name: name}
	for _, text := range texts {
		a, err := parseAddress(flag, strings.TrimSpace(text), "127.0.0.1")
		if err != nil {
			return c, err
		}
		if !slices.Contains(c.Addresses, a) {
			c.Addresses, c.Named = append(c.Addresses, a), c.Named || a.Named
		}
	}
	return c, nil
}

func defaultPorts() map[string]string { return map[string]string{"http": "80", "https": "443"} }

// parseURL reads the URL of an HTTP server. Its errors do not repeat the URL, which may hold a password.
func parseURL(flag, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || defaultPorts()[u.Scheme] == "" || u.Hostname() == "" {
		return nil, fmt.Errorf("%s: write an http or https URL, such as http://127.0.0.1:3000", flag)
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("%s: the URL of %s cannot have a user, a query or a fragment", flag, u.Host)
	}
	return u, nil
}

// clusterAt returns the cluster for the host of an http or https URL.
func (o *Options) clusterAt(name, flag string, u *url.URL) (cluster, error) {
	port := cmp.Or(u.Port(), defaultPorts()[u.Scheme])
	c, err := parseCluster(name, flag, net.JoinHostPort(u.Hostname(), port))
	if u.Scheme == "https" {
		c.TLS = &clientTLS{CA: cmp.Or(o.UpstreamCA, "/etc/ssl/certs/ca-certificates.crt")}
	}
	return c, err
}

func (o *Options) filterCluster() (cluster, error) {
	c, err := parseCluster("mcplimit", "--filter", strings.Split(o.Filter, ",")...)
	c.Replicated = c.Named || len(c.Addresses) > 1
	switch hasSocket := slices.ContainsFunc(c.Addresses, func(a address) bool { return a.Path != "" }); {
	case err != nil:
	case hasSocket && c.Named:
		err = errors.New("--filter: Envoy cannot mix unix:PATH with names; give IP addresses in place of the names")
	case (o.FilterCert == "") != (o.FilterKey == "") || o.FilterCert != "" && o.FilterCA == "":
		err = errors.New("a client certificate takes --filter-ca, --filter-cert and --filter-key")
	case o.FilterCA != "" && hasSocket:
		err = errors.New("--filter-ca: a certificate cannot name unix:PATH; protect the socket by its file mode, or give HOST:PORT")
	case o.FilterCA != "":
		c.TLS = &clientTLS{CA: o.FilterCA, Cert: o.FilterCert, Key: o.FilterKey, HTTP2: true}
	}
	return c, err
}
