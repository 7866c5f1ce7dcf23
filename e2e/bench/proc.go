package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// cpuOf adds up the threads' run times, which unlike /proc/PID/stat are not sampled.
func cpuOf(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range threads {
		total += time.Duration(procNumber(file, ""))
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
