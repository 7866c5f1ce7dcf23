package envoy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"
)

// Process is a running Envoy.
type Process struct {
	// Addr is the address of the listener named "mcp". Configure port 0 to get a free one.
	Addr string
	// Log is the file that takes Envoy's output.
	Log string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs Envoy with one worker, in dir, and waits until it serves.
func Start(ctx context.Context, binary, dir, config string) (*Process, error) {
	const admin = `admin: {address: {socket_address: {address: 127.0.0.1, port_value: 0}}}`
	p := &Process{Log: filepath.Join(dir, "envoy.log"), exited: make(chan struct{})}
	if err := os.WriteFile(filepath.Join(dir, "envoy.yaml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	log, err := os.Create(p.Log)
	if err != nil {
		return nil, err
	}
	//nolint:noctx // Stop ends it
	p.cmd = exec.Command(binary, "-c", "envoy.yaml", "--config-yaml", admin, "--admin-address-path", "admin.address",
		"--disable-hot-restart", "--concurrency", "1", "--log-level", "warn", "--file-flush-interval-msec", "100")
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	if err := errors.Join(p.cmd.Start(), log.Close()); err != nil {
		return nil, fmt.Errorf("starting Envoy: %w", err)
	}
	go func() {
		_ = p.cmd.Wait() // its log says more than its status
		close(p.exited)
	}()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-tick:
			if p.Addr = listenerAddress(ctx, filepath.Join(dir, "admin.address")); p.Addr != "" {
				return p, nil
			}
			continue
		case <-p.exited:
		case <-ctx.Done():
		}
		p.Stop()
		output, _ := os.ReadFile(p.Log)
		return nil, fmt.Errorf("starting Envoy: it did not become ready (1.37.5 or later is needed):\n%s", output)
	}
}

// listenerAddress asks Envoy's admin port, and returns "" until Envoy is ready.
func listenerAddress(ctx context.Context, addressFile string) string {
	admin, err := os.ReadFile(addressFile)
	if err != nil || get(ctx, "http://"+string(admin)+"/ready") == "" {
		return ""
	}
	socket := gjson.Get(get(ctx, "http://"+string(admin)+"/listeners?format=json"), `listener_statuses.#(name=="mcp").local_address.socket_address`)
	if !socket.Exists() {
		return ""
	}
	return socket.Get("address").Str + ":" + socket.Get("port_value").Raw
}

func get(ctx context.Context, url string) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return ""
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stop ends Envoy and waits for that.
func (p *Process) Stop() {
	// A packaged "envoy" may be a launcher, which could not pass on a kill.
	_ = p.cmd.Process.Signal(os.Interrupt) // fails only if it has ended
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}
