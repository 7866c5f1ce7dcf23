// Package valkeytest runs real Valkey and Redis servers on loopback, for tests.
// Each is ended with its test.
package valkeytest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	client "github.com/valkey-io/valkey-go"

	"mcplimit/e2e/launch"
)

// The programs.
const (
	Valkey = "valkey-server"
	Redis  = "redis-server"
)

// Server is one process.
type Server struct {
	Port, Addr string

	t       testing.TB
	program string
	dir     string
	args    []string
	process *launch.Process
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Tool returns the path of a program that `make tools` has fetched. Under `make quick` it skips the test.
func Tool(t testing.TB, name string) string {
	if os.Getenv("ONLY_GO") != "" {
		t.Skipf("this test needs %s", name)
	}
	path := filepath.Join(moduleRoot(t), ".tools/bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("this test needs %s; run make tools: %v", name, err)
	}
	return path
}

// moduleRoot returns the nearest directory above the test's own that has a go.mod.
func moduleRoot(t testing.TB) string {
	dir, err := os.Getwd()
	must(t, err)
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Port returns a free port.
func Port(t testing.TB) string {
	port, err := launch.FreePort()
	must(t, err)
	return port
}

// Start runs a server with these settings.
func Start(t testing.TB, program string, args ...string) *Server {
	s := &Server{Port: Port(t), t: t, program: Tool(t, program), dir: t.TempDir()}
	s.Addr, s.args = "127.0.0.1:"+s.Port, slices.Concat(args, []string{"--port", s.Port})
	s.Revive()
	t.Cleanup(s.Kill)
	return s
}

// URL returns what --store takes.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Revive starts a server that was killed, empty.
func (s *Server) Revive() {
	var err error
	s.process, err = launch.Valkey(s.program, s.dir, s.args...)
	must(s.t, err)
}

// Kill ends the process at once.
func (s *Server) Kill() { s.process.Stop(os.Kill) }

// Freeze stops the process, with its sockets open, until thaw is called.
func (s *Server) Freeze() (thaw func()) {
	must(s.t, s.process.Process.Signal(syscall.SIGSTOP))
	return func() { must(s.t, s.process.Process.Signal(syscall.SIGCONT)) }
}

// do tries again on a new connection if one is lost, as all are when a Sentinel promotes the server.
func (s *Server) do(command []string) client.ValkeyMessage {
	s.t.Helper()
	reply, err := s.try(command)
	if _, refused := errors.AsType[*client.ValkeyError](err); err != nil && !refused {
		reply, err = s.try(command)
	}
	if err != nil && !client.IsValkeyNil(err) {
		s.t.Fatalf("%q: %v", command, err)
	}
	return reply
}

func (s *Server) try(command []string) (client.ValkeyMessage, error) {
	c, err := client.NewClient(client.ClientOption{
		InitAddress: []string{s.Addr}, ForceSingleClient: true, DisableCache: true, AlwaysRESP2: true,
		ReadBufferEachConn: 4096, WriteBufferEachConn: 4096,
	})
	if err != nil {
		return client.ValkeyMessage{}, err
	}
	defer c.Close()
	return c.Do(s.t.Context(), c.B().Arbitrary(command...).Build()).ToMessage()
}

// Do runs a command, and returns its reply as text.
func (s *Server) Do(command ...string) string {
	s.t.Helper()
	reply := s.do(command)
	value, _ := reply.ToAny()
	return fmt.Sprint(value)
}

// List runs a command whose reply is a list of strings.
func (s *Server) List(command ...string) []string {
	s.t.Helper()
	reply := s.do(command)
	list, err := reply.AsStrSlice()
	must(s.t, err)
	return list
}

// Await repeats a command until its reply holds the words.
func (s *Server) Await(words string, command ...string) {
	s.t.Helper()
	what := fmt.Sprint(command, " to say ", words)
	Eventually(s.t, what, func() bool { return strings.Contains(s.Do(command...), words) })
}

// Eventually waits for what should come within seconds, on a busy machine.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// Replica starts a server that follows s, and returns once it does.
func (s *Server) Replica() *Server {
	s.Do("CONFIG", "SET", "repl-diskless-sync-delay", "0")
	replica := Start(s.t, filepath.Base(s.program), "--replicaof", "127.0.0.1", s.Port)
	replica.Await("master_link_status:up", "INFO", "replication")
	return replica
}

// Sentinel starts a Sentinel that watches s, as "limits", and knows of its replica.
// It takes a primary for dead only after a silence that a busy machine does not cause.
func (s *Server) Sentinel() *Server {
	config := filepath.Join(s.t.TempDir(), "sentinel.conf")
	settings := "sentinel monitor limits 127.0.0.1 " + s.Port + " 1\n" +
		"sentinel down-after-milliseconds limits 10000\nsentinel failover-timeout limits 5000\n"
	must(s.t, os.WriteFile(config, []byte(settings), 0o600))
	sentinel := Start(s.t, filepath.Base(s.program), config, "--sentinel")
	sentinel.Await("master-link-status ok", "SENTINEL", "REPLICAS", "limits")
	return sentinel
}

// Cluster starts three primaries, and returns once they serve every slot.
func Cluster(t testing.TB, program string) (nodes []*Server) {
	for _, slots := range [][2]string{{"0", "5460"}, {"5461", "10922"}, {"10923", "16383"}} {
		bus := Port(t)
		node := Start(t, program, "--cluster-enabled", "yes", "--cluster-port", bus)
		node.Do("CLUSTER", "ADDSLOTSRANGE", slots[0], slots[1])
		for _, other := range nodes {
			other.Do("CLUSTER", "MEET", "127.0.0.1", node.Port, bus)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.Await("cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes
}

// Move takes a slot from s to another primary, a key at a time, and calls midway after each.
func (s *Server) Move(slot string, to *Server, midway func()) {
	from, target := s.Do("CLUSTER", "MYID"), to.Do("CLUSTER", "MYID")
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from)
	s.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", target)
	for _, key := range s.List("CLUSTER", "GETKEYSINSLOT", slot, "100000") {
		s.Do("MIGRATE", "127.0.0.1", to.Port, key, "0", "30000")
		midway()
	}
	to.Do("CLUSTER", "SETSLOT", slot, "NODE", target)
	s.Do("CLUSTER", "SETSLOT", slot, "NODE", target)
}
