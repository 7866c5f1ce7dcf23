package e2e

import (
	"testing"

	"golang.org/x/sys/unix"
)

// limitFiles makes the disk look full to the filter: none of its files can grow beyond a size.
func (r *rig) limitFiles(size uint64) {
	must(r, unix.Prlimit(r.filter.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}

func TestAFullDiskRefusesNewKeysAndLosesNoAnswer(t *testing.T) {
	r := start(t, setup{store: "embedded", policy: keyedWrites})
	running := `{"key":"running","hold":true,"size":900000}`
	await := r.begin(t.Context(), toolCall(newID(), "send", running), ann)
	held := r.seen.next()

	r.limitFiles(512 << 10) // There is room for a claim, but not for these answers.
	r.call("send", `{"key":"new","size":900000}`, ann).refused("could not be recorded")
	held.release()
	first := await().ok()
	retry := r.call("send", running, ann).ok()
	retry.check(retry.text() == first.text(), "the first answer")
	r.seen.wantCalls(1)

	r.limitFiles(unix.RLIM_INFINITY)
	r.eventually("a new key to run", func() bool { return r.call("send", `{"key":"new"}`, ann).text() == "ok" })
	r.restart(unix.SIGKILL)
	r.call("send", running, ann).ok()
	r.seen.wantCalls(2)
}
