package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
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
