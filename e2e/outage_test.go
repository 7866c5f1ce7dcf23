package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcplimit/store/valkey/valkeytest"
)

func TestOnStoreError(t *testing.T) {
	for _, mode := range []string{"local", "allow", "refuse"} {
		t.Run(mode, func(t *testing.T) {
			server := valkeytest.Start(t, valkeytest.Redis)
			r := start(t, setup{store: server.URL(), flags: []string{"--store-timeout", "2s"}, policy: byUser + "on_store_error: " + mode + `
rules:
  - {name: calls, tools: a, rate: 2/hour}
  - {name: trial, tools: b, rate: 1/hour, shadow: true}
  - {name: once, per: user, idempotency: {argument: key}}`})
			r.call("a", `{}`).ok()
			thaw := server.Freeze()
			switch second, third := r.call("a", `{}`), r.call("a", `{}`); mode {
			case "local":
				second.ok()
				third.refused(`"calls"`)
			case "allow":
				second.ok()
				third.ok()
			default:
				second.refused("could not be recorded")
				third.refused("could not be recorded")
			}
			r.call("b", `{}`).ok()
			r.call("send", `{"key":"k"}`, ann).refused("Retry later with the same key")
			r.awaitMetric(0, "store_up")
			r.awaitLog("the store cannot be reached")
			r.admin("/readyz").is(200, "ok")
			thaw()
			r.awaitMetric(1, "store_up")
			r.call("send", `{"key":"k"}`, ann).ok()
		})
	}
}

func TestAReplicaStartsWhileTheStoreIsDown(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Valkey)
	server.Kill()
	r := start(t, setup{store: server.URL(), storeIsDown: true, policy: "on_store_error: refuse\nrules: [{name: calls, rate: 2/hour}]"})
	r.call("a", `{}`).refused("could not be recorded")
	server.Revive()
	r.awaitMetric(1, "store_up")
	r.call("a", `{}`).ok()
}

// documentedACL returns the rules that the manual gives for the store's user.
func documentedACL(t *testing.T) []string {
	_, rest, _ := strings.Cut(readFile(t, "../docs/stores.md"), "ACL SETUSER ")
	rules, _, _ := strings.Cut(rest, "\n") // valkey-cli takes each pasted line for a command
	return strings.Fields(strings.Replace(rules, "PASSWORD", storePassword, 1))
}

const storePassword = "hunter2/#?"

func TestPasswordsUsersAndTLS(t *testing.T) {
	t.Parallel()
	pemFile, secure := filepath.Join(t.TempDir(), "both.pem"), valkeytest.Port(t)
	cert, key := certificate(t, "spiffe://cluster/store")
	must(t, writeFile(pemFile, cert+key))
	server := valkeytest.Start(t, valkeytest.Valkey, "--tls-port", secure, "--tls-cert-file", pemFile, "--tls-key-file", pemFile, "--tls-ca-cert-file", pemFile)
	cluster := valkeytest.Cluster(t, valkeytest.Redis)
	for _, node := range append(cluster, server) {
		node.Do(append([]string{"ACL", "SETUSER"}, documentedACL(t)...)...)
	}
	server.Do("ACL", "SETUSER", "weak", "on", ">"+storePassword, "~*", "&*", "+@all", "-zadd")
	server.Replica()
	sentinel := server.Sentinel()
	_, rights, _ := strings.Cut(readFile(t, "../docs/stores.md"), "ACL SETUSER watcher on >PASSWORD ")
	rights, _, _ = strings.Cut(rights, "\n")
	for _, command := range [][]string{{"CLIENT", "KILL", "ID", "1"}, {"CLIENT", "PAUSE", "1"}, {"FLUSHALL"}} {
		if verdict := server.Do(append([]string{"ACL", "DRYRUN", "mcplimit"}, command...)...); verdict == "OK" {
			t.Errorf("the documented user may run %s", command)
		}
	}
	server.Do("ACL", "SETUSER", "timeless", "on", ">"+storePassword, "~*", "&*", "+@all", "-time")
	sentinel.Do(append([]string{"ACL", "SETUSER", "watcher", "on", ">hunter2"}, strings.Fields(rights)...)...)
	escaped, files := "hunter2%2F%23%3F", "?ca="+pemFile+"&cert="+pemFile+"&key="+pemFile

	for i, url := range []string{
		"redis://mcplimit:" + escaped + "@" + server.Addr + "/1", "rediss://mcplimit@127.0.0.1:" + secure + "/2" + files, "redis://mcplimit@" + cluster[0].Addr,
		"redis://mcplimit@" + sentinel.Addr + "/3?master_set=limits&sentinel_username=watcher&sentinel_password=hunter2",
	} {
		s := setup{store: url, policy: `rules: [{name: calls, tools: a, rate: 1/hour}, {name: slots, concurrency: 1}, {name: results, result: 1KiB},
			{name: once, per: address, idempotency: {argument: key}}]`}
		if i > 0 {
			s.flags = []string{"--store-password", storePassword}
		}
		r := startNow(t, s)
		r.call("a", `{}`, session).ok()
		r.call("a", `{}`, session).refused(`"calls"`)
		// The store's replica has a second to confirm a new key. Each time that it takes longer is one error.
		unconfirmed := 0.0
		r.eventually("a new key to be confirmed", func() bool {
			if r.call("send", `{"key":"`+newID()+`"}`, session).text() == "ok" {
				return true
			}
			unconfirmed++
			return false
		})
		if shown := r.filter.Output() + r.admin("/").body + r.admin("/metrics").body; strings.Contains(shown, "hunter2") || r.metric("store_errors_total") > unconfirmed || r.metric("store_up") != 1 {
			t.Errorf("%s:\n%s", url, r.filter.Output())
		}
	}
	if refusals := server.Do("ACL", "LOG") + cluster[0].Do("ACL", "LOG") + sentinel.Do("ACL", "LOG"); refusals != "[][][]" {
		t.Errorf("the documented user was refused: %s", refusals)
	}

	for url, want := range map[string]string{
		"redis://mcplimit:hunter2@" + server.Addr:            "WRONGPASS",
		"redis://weak:" + escaped + "@" + server.Addr:        "may not run ZADD",
		"redis://timeless:" + escaped + "@" + server.Addr:    "may not run TIME",
		"rediss://mcplimit:hunter2@127.0.0.1:" + secure:      "certificate",
		"rediss://127.0.0.1:" + secure + "?ca=" + pemFile:    "certificate required",
		"redis://127.0.0.1:" + secure:                        "begin the URL with rediss://",
		"redis://" + sentinel.Addr:                           "add ?master_set=NAME",
		"redis://:hunter2@" + server.Addr + "?ca=" + pemFile: "rediss://",
		"redis://" + server.Addr + "?password=hunter2":       "none of",
		"redis://user:1?hunter2@" + server.Addr:              "not a valid URL",
		"redis://" + server.Addr + "/hunter2":                "number of a database",
	} {
		valkeytest.Eventually(t, url+" to say "+want, func() bool { // connecting has a second, which a busy machine can exceed
			cmd := exec.CommandContext(t.Context(), binary, "serve", "--store", url, "--listen", "nowhere")
			cmd.Env = append(os.Environ(), quickExit)
			out, _ := cmd.CombinedOutput()
			if strings.Contains(string(out), "hunter2") {
				t.Fatalf("%s gives %s", url, out)
			}
			return strings.Contains(string(out), want)
		})
	}
}

func TestTLSFilesAreReadAgain(t *testing.T) {
	type identity struct {
		pem  string
		pair tls.Certificate
	}
	issue := func() identity {
		cert, key := certificate(t, "spiffe://cluster/envoy")
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		must(t, err)
		return identity{cert + key, pair}
	}
	first, second, file := issue(), issue(), filepath.Join(t.TempDir(), "both.pem")
	must(t, writeFile(file, first.pem))
	r := start(t, setup{policy: `rules: [{name: calls, rate: 1/hour}]`, flags: []string{"--tls-cert", file, "--tls-key", file, "--tls-client-ca", file}})
	connects := func(server, client identity) bool {
		roots := x509.NewCertPool()
		roots.AddCert(server.pair.Leaf)
		dialer := tls.Dialer{NetDialer: &net.Dialer{}, Config: &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", Certificates: []tls.Certificate{client.pair}, NextProtos: []string{"h2"}}}
		conn, err := dialer.DialContext(t.Context(), "unix", r.socket())
		if err == nil {
			defer conn.Close()
			_, err = conn.Read(make([]byte, 1)) // the server's settings, once it has accepted us
		}
		return err == nil
	}
	if !connects(first, first) || connects(first, second) {
		t.Error("the first files are not in use")
	}
	must(t, writeFile(file, second.pem[:100]))
	if !connects(first, first) {
		t.Error("a half-written file broke the port")
	}
	must(t, writeFile(file, second.pem))
	if !connects(second, second) || connects(second, first) {
		t.Error("the second files are not in use")
	}
}
