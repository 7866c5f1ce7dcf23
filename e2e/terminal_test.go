package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// A filter that runs in the background logs to the same terminal, and its lines land between a command's writes.
func TestAReportIsWrittenInOnePiece(t *testing.T) {
	r := start(t, setup{policy: byUser + "meter: {per: user}\nrules: [{name: month, per: user, quota: 9/month}]"})
	r.call("search", `{}`, ann).ok()
	for _, line := range []string{"explain policy.yaml user=ann --tool search", "usage user=ann", "top", "reset user=ann"} {
		if writes := r.writesOf(strings.Fields(line)...); len(writes) != 1 || !strings.Contains(writes[0], "\n") {
			t.Errorf("mcplimit %s wrote %q", line, writes)
		}
	}
}

// writesOf runs a command, and returns each write to its standard output. A datagram socket keeps them apart.
func (r *rig) writesOf(args ...string) (writes []string) {
	r.Helper()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	must(r, err)
	stdout, reader := os.NewFile(uintptr(pair[0]), "stdout"), os.NewFile(uintptr(pair[1]), "reader")
	defer reader.Close()
	cmd := exec.CommandContext(r.Context(), binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Env = r.dir, stdout, append(os.Environ(), quickExit, "MCPLIMIT_ADMIN="+r.filter.Ready[1])
	ended := make(chan error)
	go func() {
		err := cmd.Run()
		_, _ = syscall.Write(pair[0], nil) // An empty datagram reads as the end.
		_ = stdout.Close()
		ended <- err
	}()
	buffer := make([]byte, 1<<16)
	for {
		n, err := reader.Read(buffer)
		if err == io.EOF {
			must(r, <-ended)
			return writes
		}
		must(r, err)
		writes = append(writes, string(buffer[:n]))
	}
}
