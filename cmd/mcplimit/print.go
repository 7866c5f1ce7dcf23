package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
)

// printJSON prints a command's data on one line.
func printJSON[T any](data T) error { return json.NewEncoder(os.Stdout).Encode(data) }

// printText prints a report for a person in one write. A table would take one for each cell,
// and a filter that logs to the same terminal would break into its rows.
func printText(report func(io.Writer)) error {
	var text bytes.Buffer
	report(&text)
	_, err := text.WriteTo(os.Stdout)
	return err
}
