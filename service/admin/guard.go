package admin

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard lets a request through if it comes from this machine or has the token.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isLocal(r) || s.hasToken(r) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		if s.Token != "" { // makes a browser ask for it
			w.Header().Add("WWW-Authenticate", `Basic realm="mcplimit: the admin token is the password", charset="UTF-8"`)
		}
		http.Error(w, "this needs the token that serve was given as --admin-token, unless it is asked of 127.0.0.1 or localhost on the same machine", http.StatusUnauthorized)
	})
}

// hasToken takes the token as a bearer token, or as the password of any user.
func (s *Server) hasToken(r *http.Request) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, given, _ = r.BasicAuth()
	}
	return s.Token != "" && subtle.ConstantTimeCompare([]byte(given), []byte(s.Token)) == 1
}

// isLocal trusts only the usual loopback addresses: an Istio sidecar forwards
// other machines' requests from 127.0.0.6. Nor does it trust what a proxy says
// that it forwards, or a DNS name, which any web page's owner can point at loopback.
func isLocal(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	if ip := peer.Addr().Unmap(); ip != netip.IPv6Loopback() && ip != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		return false
	}
	if r.Header.Get("X-Forwarded-For") != "" || r.Header.Get("Forwarded") != "" {
		return false
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	_, err := netip.ParseAddr(host)
	return err == nil || host == "" || strings.EqualFold(host, "localhost")
}
