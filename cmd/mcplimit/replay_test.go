package main

import (
	"strings"
	"testing"
)

func TestTheProgressBarDrawsEachPercentOnceAndLeavesNothing(t *testing.T) {
	var out strings.Builder
	bar := progressBar{out: &out}
	for _, share := range []float64{0, 0.5, 0.501, 1} {
		bar.show(share)
	}
	bar.erase()
	half := strings.Repeat("#", 20)
	if want := "\r[" + half + strings.Repeat(" ", 20) + "]  50%\r[" + half + half + "] 100%\r\x1b[K"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}
