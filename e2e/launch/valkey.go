package launch

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os/exec"
	"regexp"
	"strconv"
)

// FreePort returns a loopback port that is free, from below those that the system hands out by itself.
func FreePort() (string, error) {
	var failures error
	for range 100 {
		port := strconv.Itoa(15000 + rand.IntN(15000)) //nolint:gosec // no secret
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+port)
		if err == nil {
			return port, listener.Close()
		}
		failures = err
	}
	return "", errors.Join(errors.New("no port is free"), failures)
}

var accepting = regexp.MustCompile(`Ready to accept connections|\+monitor master`)

// Valkey starts a Valkey or Redis server, or a Sentinel, on loopback. It keeps nothing on disk unless args say so.
func Valkey(program, dir string, args ...string) (*Process, error) {
	cmd := exec.Command(program, append(args, "--bind", "127.0.0.1", "--dir", dir, "--save", "")...) //nolint:noctx // Stop ends it
	return Start(cmd, dir, accepting)
}
