package valkey

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	client "github.com/valkey-io/valkey-go"
)

// Server says where the store is, and how to get in.
type Server struct {
	name    string
	options client.ClientOption
}

// ParseURL reads a redis:// or rediss:// URL. password serves if it has none.
// No error repeats any of the URL, since a mistyped password can be anywhere in it.
func ParseURL(text, password string) (*Server, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || splitsPassword(u) {
		return nil, errors.New("this is not a valid URL; in a password, write / as %2F, ? as %3F, " +
			"# as %23 and % as %25, or give it as --store-password")
	}
	if !slices.Contains([]string{"redis", "rediss", "valkey", "valkeys"}, u.Scheme) {
		return nil, errors.New("a store's URL begins with redis:// or, for TLS, rediss://")
	}
	known := []string{"addr", "master_set", "sentinel_username", "sentinel_password", "ca", "cert", "key"}
	query, err := url.ParseQuery(u.RawQuery)
	for name := range query {
		if !slices.Contains(known, name) {
			err = errors.ErrUnsupported
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the URL has a parameter that is none of: %s", strings.Join(known, ", "))
	}
	o, err := client.ParseURL(u.String())
	if err != nil {
		return nil, errors.New("the URL's path must be the number of a database, as in redis://host:6379/0")
	}
	if err := loadTLS(o.TLSConfig, query); err != nil {
		return nil, err
	}
	if o.TLSConfig != nil {
		o.DialCtxFn = dialTLS
	}
	o.Password = cmp.Or(o.Password, password)
	// A command that may have run is never sent again, and one connection keeps ops in order.
	o.DisableRetry = true
	o.AlwaysPipelining = true
	o.PipelineMultiplex = -1
	// The user then needs no right to any CLIENT command.
	o.DisableCache = true
	o.ClientSetInfo = client.DisableClientSetInfo
	o.ClientName = "mcplimit"
	o.ReadBufferEachConn, o.WriteBufferEachConn = 64<<10, 64<<10
	o.Sentinel.Username, o.Sentinel.Password = query.Get("sentinel_username"), query.Get("sentinel_password")
	o.Sentinel.TLSConfig = o.TLSConfig
	o.Sentinel.TopologyRefreshInterval = time.Second
	return &Server{name: u.Scheme + "://" + u.Host + u.Path, options: o}, nil
}

// splitsPassword reports whether a #, / or ? in a password has been read as the start of the URL's next part.
func splitsPassword(u *url.URL) bool {
	return u.Fragment != "" || strings.Contains(u.Path, "@") || u.User == nil && strings.Contains(u.RawQuery, "@")
}

// dialTLS wants a certificate for the host that is dialled.
// A node that is known only by its address may have the URL's instead.
func dialTLS(ctx context.Context, addr string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(addr)
	if net.ParseIP(host) != nil {
		conn, err := (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", addr)
		if _, misnamed := errors.AsType[x509.HostnameError](err); !misnamed {
			return conn, err
		}
	}
	config = config.Clone()
	config.ServerName = host
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", addr)
}

// diagnose returns what lies behind a connection that was dropped or stayed silent. Under TLS 1.3
// a server turns a client's certificate down after the handshake, and the first write hides that.
func diagnose(o *client.ClientOption, err error) error {
	dropped := errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF)
	switch {
	case o.TLSConfig == nil && dropped:
		return fmt.Errorf("%w; if it wants TLS, begin the URL with rediss://", err)
	case o.TLSConfig != nil && errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w; if it has no TLS, begin the URL with redis://", err)
	case !dropped:
		return err
	}
	conn, alert := dialTLS(context.Background(), o.InitAddress[0], &o.Dialer, o.TLSConfig)
	if alert == nil {
		_ = conn.SetDeadline(time.Now().Add(o.Dialer.Timeout)) // the read fails if this does
		_, alert = conn.Read(make([]byte, 1))
		_ = conn.Close() // nothing was sent
	}
	if alert != nil && strings.Contains(alert.Error(), "tls: ") {
		return alert
	}
	return err
}

func loadTLS(config *tls.Config, query url.Values) error {
	ca, cert, key := query.Get("ca"), query.Get("cert"), query.Get("key")
	if config == nil && ca+cert+key != "" {
		return errors.New("ca, cert and key are for TLS; begin the URL with rediss://")
	}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("ca: %w", cmp.Or(err, errors.New(ca+" holds no PEM certificate")))
		}
	}
	if cert+key == "" {
		return nil
	}
	// They are read for each connection, so they can be replaced.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return err
}

// String returns the URL without its credentials and parameters.
func (s *Server) String() string { return s.name }

// connect makes a client, and gives each step the time within. On a Cluster it also tries the primaries that are known.
func (s *Server) connect(known *link, within time.Duration) (client.Client, error) {
	o := s.options
	o.Dialer.Timeout = within
	o.Sentinel.Dialer = o.Dialer
	o.InitAddress = slices.Clone(o.InitAddress)
	for _, p := range known.primaries {
		if p.addr != "" && !slices.Contains(o.InitAddress, p.addr) {
			o.InitAddress = append(o.InitAddress, p.addr)
		}
	}
	c, err := client.NewClient(o)
	if err != nil && c != nil {
		c.Close()
	}
	return c, s.discreet(diagnose(&o, err))
}

// errSetUp marks a failure that waiting will not mend.
var errSetUp = errors.New("the store cannot be used")

// discreet returns an error without the passwords, which a server may echo,
// and marks it if the set-up is at fault.
func (s *Server) discreet(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for _, password := range []string{s.options.Password, s.options.Sentinel.Password} {
		if password != "" {
			text = strings.ReplaceAll(text, password, "***")
		}
	}
	_, refused := errors.AsType[*client.ValkeyError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	code, _, _ := strings.Cut(text, " ")
	passing := []string{
		"LOADING", "BUSY", "OOM", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "MISCONF", "NOREPLICAS", "max",
	}
	switch {
	case strings.Contains(text, "Error compiling script"):
		return fmt.Errorf("%w: it must be Valkey, or Redis 7 or later", errSetUp)
	case strings.Contains(text, "unknown command 'EVAL"):
		return fmt.Errorf("%w: it runs no scripts; if it is a Sentinel, add ?master_set=NAME to the URL", errSetUp)
	case code == "NOAUTH":
		return fmt.Errorf("%w: it wants a password (NOAUTH); put that in MCPLIMIT_STORE_PASSWORD", errSetUp)
	case strings.Contains(text, "unknown message type"):
		return fmt.Errorf("%w: what answers there is not Valkey or Redis, or it wants rediss://", errSetUp)
	case untrusted || refused && !slices.Contains(passing, code) || strings.Contains(text, "tls: "):
		return fmt.Errorf("%w: %s", errSetUp, text)
	}
	return errors.New(text)
}
