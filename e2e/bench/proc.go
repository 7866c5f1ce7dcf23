package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"mcplimit/e2e/launch"
)

// thread is one of a process's, with its run time. Unlike the times in /proc/PID/stat, that is not sampled.
type thread struct {
	id           int
	name         string
	microseconds float64
}

func (t thread) isWorker() bool { return strings.HasPrefix(t.name, "wrk:") }

// threadsOf returns a process's threads, from the oldest on.
func threadsOf(pid int) (threads []thread) {
	tasks, err := os.Open(fmt.Sprintf("/proc/%d/task", pid))
	if err != nil {
		return nil
	}
	defer tasks.Close()
	ids, _ := tasks.Readdirnames(0) // in the kernel's order, since ids wrap round
	for _, name := range ids {
		dir := filepath.Join(tasks.Name(), name)
		id, _ := strconv.Atoi(name)
		comm, _ := os.ReadFile(filepath.Join(dir, "comm"))
		threads = append(threads, thread{id, string(comm), float64(procNumber(filepath.Join(dir, "schedstat"), "")) / 1000})
	}
	return threads
}

// cpuOf returns the microseconds that a process has used, or 0 if it is nil.
func cpuOf(p *launch.Process) (total float64) {
	if p != nil {
		for _, thread := range threadsOf(p.Process.Pid) {
			total += thread.microseconds
		}
	}
	return total
}

// peakMiB returns the most memory that the filter has had resident.
func (st *stack) peakMiB() float64 {
	return float64(procNumber(fmt.Sprintf("/proc/%d/status", st.filter.Process.Pid), "VmHWM:")) / 1024
}

// procNumber returns the first number after a label in a file, or 0.
func procNumber(file, label string) int64 {
	text, _ := os.ReadFile(file)
	return numberAfter(string(text), label)
}

func numberAfter(text, label string) int64 {
	_, rest, _ := strings.Cut(text, label)
	n, _ := strconv.ParseInt(append(strings.Fields(rest), "")[0], 10, 64)
	return n
}
