package extproc

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// TLS names the PEM files that protect the gRPC port. All may be empty.
type TLS struct {
	Cert, Key string
	// ClientCA admits only clients with a certificate that it signed.
	ClientCA string
}

// serverOptions reads the files again for each connection; a proxy makes few.
// While they are not valid, as halfway through a renewal, the last good ones serve.
func (t TLS) serverOptions(log *slog.Logger) ([]grpc.ServerOption, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	if t.Cert == "" || t.Key == "" {
		return nil, errors.New("TLS on the gRPC port needs both --tls-cert and --tls-key")
	}
	first, err := t.load()
	if err != nil {
		return nil, err
	}
	var good atomic.Pointer[tls.Config]
	good.Store(first)
	reloading := first.Clone()
	reloading.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if config, err := t.load(); err != nil {
			log.Error("the TLS files are not valid, so the last ones that were stay in use", "error", err.Error())
		} else {
			good.Store(config)
		}
		return good.Load(), nil
	}
	return []grpc.ServerOption{grpc.Creds(credentials.NewTLS(reloading))}, nil
}

func (t TLS) load() (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(t.Cert, t.Key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	// A resumed session would pass for a client whose CA has been withdrawn.
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if t.ClientCA != "" {
		pem, err := os.ReadFile(t.ClientCA)
		if err != nil {
			return nil, fmt.Errorf("--tls-client-ca: %w", err)
		}
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-client-ca: %s holds no PEM certificate", t.ClientCA)
		}
	}
	return config, nil
}
