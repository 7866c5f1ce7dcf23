package launch

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os/exec"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
)

// Ports are handed out in turn, from a place of this process's own, so that none is given twice.
var (
	firstPort = rand.Int64N(ports) //nolint:gosec // no secret
	portsUsed atomic.Int64
)

const lowestPort, ports = 15000, 15000

// FreePort returns a loopback port that is free, from below those that the system hands out by itself.
func FreePort() (string, error) {
	syscall.ForkLock.RLock() // a process that is started meanwhile would keep the socket for a moment
	defer syscall.ForkLock.RUnlock()
	var failure error
	for range 100 {
		port := strconv.FormatInt(lowestPort+(firstPort+portsUsed.Add(1))%ports, 10)
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:"+port)
		if failure = err; err == nil {
			return port, listener.Close()
		}
	}
	return "", errors.Join(errors.New("no port is free"), failure)
}

var accepting = regexp.MustCompile(`Ready to accept connections|\+monitor master`)

// Valkey starts a Valkey or Redis server, or a Sentinel, on loopback. It keeps nothing on disk unless args say so.
func Valkey(program, dir string, args ...string) (*Process, error) {
	cmd := exec.Command(program, append(args, "--bind", "127.0.0.1", "--dir", dir, "--save", "")...) //nolint:noctx // Stop ends it
	return Start(cmd, dir, accepting)
}
