package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"mcplimit/e2e/launch"
)

// logToPipe replaces the filter with one whose log goes to a pipe, and returns the end of it that nobody reads yet.
func logToPipe(t *testing.T) (r *rig, log *os.File, filter *exec.Cmd) {
	r = start(t, setup{policy: `rules: [{name: closed, tools: a, rate: 0}]`})
	r.stopFilter(syscall.SIGTERM)
	log, writeEnd, err := os.Pipe()
	must(t, err)
	filter = exec.CommandContext(t.Context(), binary, "serve", "--policy", "policy.yaml", "--store", "memory",
		"--listen", "unix:"+r.socket(), "--admin", "127.0.0.1:0")
	filter.Dir, filter.Stderr = r.dir, writeEnd
	filter.Env = append(os.Environ(), "XDG_STATE_HOME="+r.dir, quickExit)
	must(t, filter.Start())
	must(t, writeEnd.Close())
	t.Cleanup(func() {
		_ = log.Close()   // the test may have closed it
		_ = filter.Wait() // or have waited for it
	})
	r.awaitServing(log)
	r.eventually("Envoy to reconnect", func() bool { return r.call("b", `{}`).status == 200 })
	return r, log, filter
}

// awaitServing reads the log of a filter that has replaced the rig's own, until it names its admin port.
func (r *rig) awaitServing(log io.Reader) {
	r.Helper()
	awaitLine(r.T, log, func(line string) bool {
		groups := launch.Serving.FindStringSubmatch(line)
		if groups != nil {
			r.filter.Ready = groups[1:]
		}
		return groups != nil
	})
}

// closeLog closes the pipe from a program's standard error, and waits until it has no reader.
// A process that another test is starting holds a copy of it for a moment.
func (r *rig) closeLog(log *os.File, program *exec.Cmd) {
	r.Helper()
	writeEnd, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", program.Process.Pid), os.O_WRONLY, 0)
	must(r, err)
	defer writeEnd.Close()
	must(r, log.Close())
	r.eventually("the pipe to break", func() bool {
		_, err := writeEnd.WriteString("\n")
		return errors.Is(err, syscall.EPIPE)
	})
}

func awaitLine(t *testing.T, log io.Reader, wanted func(string) bool) {
	t.Helper()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if wanted(lines.Text()) {
			return
		}
	}
	t.Fatal("the log ended without the line")
}

// noisyPolicy refuses the tool "b", and logs a thousand warnings each time that it is loaded.
func noisyPolicy() string {
	var policy strings.Builder
	policy.WriteString("rules:\n- {name: closed, tools: b, rate: 0}\n")
	for range 1000 {
		policy.WriteString("- {name: r" + newID() + ", tools: c, per: [session], rate: 1/s}\n")
	}
	return policy.String()
}

// stallLog logs until the pipe and the filter's queue are full.
func (r *rig) stallLog(filter *exec.Cmd) {
	r.write("policy.yaml", noisyPolicy())
	r.eventually("log lines to be lost", func() bool {
		must(r, filter.Process.Signal(syscall.SIGHUP))
		r.call("a", `{}`) // it is refused, and logged, until the new policy is loaded
		return r.metric("log_lines_lost_total") > 0
	})
}

func TestNoCallWaitsForALogThatNobodyReads(t *testing.T) {
	r, log, filter := logToPipe(t)
	r.stallLog(filter)
	r.eventually("the new policy", func() bool { return r.call("b", `{}`).text() != "ok" })
	times(20, func() { r.call("b", `{}`).refused("") })
	awaitLine(t, log, func(line string) bool { return strings.Contains(line, "log lines were lost") })
}

func TestAShutdownDoesNotWaitForALogThatNobodyReads(t *testing.T) {
	r, _, filter := logToPipe(t)
	r.stallLog(filter)
	must(t, filter.Process.Signal(syscall.SIGTERM))
	exited := make(chan error, 1)
	go func() {
		_, err := filter.Process.Wait()
		exited <- err
	}()
	must(t, receive(t, exited, "the filter's exit"))
}

func TestTheFilterOutlivesTheReaderOfItsLog(t *testing.T) {
	r, log, filter := logToPipe(t)
	r.closeLog(log, filter)
	times(3, func() { r.call("a", `{}`).refused("") })
	r.awaitMetric(3, "log_lines_lost_total")
	r.call("b", `{}`).ok()
}

func TestALoneReplicaTakesCallsUntilItIsReadyToExit(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: results, result: 1KB}]`, flags: []string{"--drain", "1h"}})
	first, awaitFirst := r.holding("a")
	must(t, r.filter.Process.Signal(syscall.SIGTERM))
	r.eventually("readiness to end", func() bool { return r.admin("/readyz").status == 503 })
	times(50, func() { r.call("b", `{}`).ok() })
	r.call("b", `{"size":2000}`).refused("") // the limits still hold

	second, awaitSecond := r.holding("a")
	first.release()
	awaitFirst().ok()
	times(50, func() { r.call("b", `{}`).ok() })
	second.release()
	awaitSecond().ok()
	if status := r.filter.Stop(syscall.Signal(0)); status != 0 {
		t.Errorf("the filter ended with status %d", status)
	}
}

func TestAPolicyFileIsNotLoadedWhileItIsBeingWritten(t *testing.T) {
	const (
		firstHalf  = "rules:\n  - {name: calls, rate: 1000/s}\n"
		secondHalf = "  - {name: guard, tools: delete, rate: 0}\n"
	)
	for name, prepare := range map[string]func(policy string) (written string, err error){
		"in place":          func(policy string) (string, error) { return policy, nil },
		"after its removal": func(policy string) (string, error) { return policy, os.Remove(policy) },
		"by another name": func(policy string) (string, error) {
			other := filepath.Join(filepath.Dir(policy), "elsewhere", "link.yaml")
			if err := os.Mkdir(filepath.Dir(other), 0o700); err != nil {
				return "", err
			}
			return other, os.Link(policy, other)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{policy: firstHalf + secondHalf})
			path, err := prepare(filepath.Join(r.dir, "policy.yaml"))
			must(t, err)
			file, err := os.Create(path)
			must(t, err)
			_, err = file.WriteString(firstHalf)
			must(t, err)
			r.eventually("the change to be noticed", func() bool { return r.metric("reloads_total") > 1 })
			r.call("delete", `{}`).refused("")
			r.awaitLog("still being written")

			loads := r.metric("reloads_total")
			r.hangUp()
			r.eventually("a load on SIGHUP", func() bool { return r.module || r.metric("reloads_total") > loads })
			r.call("delete", `{}`).refused("")

			_, err = file.WriteString(strings.Replace(secondHalf, "delete", "[delete, drop]", 1))
			must(t, err)
			must(t, file.Close())
			r.awaitMetric(1, "reload_successful")
			r.call("drop", `{}`).refused("")
		})
	}
}

func TestAPolicyMayNameItsVersionOfYAML(t *testing.T) {
	r := start(t, setup{policy: "# Limits\r\n\r\n%YAML 1.2\r\n---\r\nrules: [{name: closed, rate: 0}]\r\n...\r\n"})
	r.call("a", `{}`).refused("closed")
}
