package main

import (
	"bytes"
	"fmt"
	"io"
	"time"
)

// redrawEvery keeps a terminal from slowing an export down.
const redrawEvery = 100 * time.Millisecond

// rowCounter shows on one line of a terminal how much has been written to it.
type rowCounter struct {
	terminal    io.Writer
	rows, bytes int64
	drawn       time.Time
}

func (c *rowCounter) draw(text string) { fmt.Fprint(c.terminal, eraseLine+text) }

func (c *rowCounter) Write(p []byte) (int, error) {
	c.rows += int64(bytes.Count(p, []byte("\n")))
	c.bytes += int64(len(p))
	if time.Since(c.drawn) >= redrawEvery {
		c.drawn = time.Now()
		c.draw(fmt.Sprintf("Exporting: %d rows, %.1f MB", c.rows, float64(c.bytes)/1e6))
	}
	return len(p), nil
}

const eraseLine = "\r\x1b[K"
