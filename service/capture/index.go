package capture

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcplimit/internal/rawjson"
)

// A line is written when its call ends, and each replica writes its own files,
// so no file is in the order in which calls began. Files are therefore read
// twice: first to find the earliest call in each block of lines, and then block
// by block as those calls become due.
const (
	blockBytes = 64 << 10
	maxLine    = 256 << 20
)

// Index knows where the calls of some capture files are.
type Index struct {
	// Policies holds the names of those that captured a call.
	Policies map[string]bool
	// Bytes is the size of all the files.
	Bytes int64

	blocks []block // by first
}

type block struct {
	file       *string
	offset     int64
	size, line int
	first      time.Time // zero if it holds no call
}

// Scan indexes files, and the .jsonl files of directories. It tells progress how many of how many bytes it has read.
func Scan(ctx context.Context, paths []string, progress func(done, all int64)) (*Index, error) {
	x := &Index{Policies: map[string]bool{}}
	files, err := x.list(paths)
	if err != nil {
		return nil, err
	}
	var done int64
	for i := range files {
		if err := x.scan(ctx, &files[i], func(n int) { done += int64(n); progress(done, x.Bytes) }); err != nil {
			return nil, err
		}
	}
	x.Bytes = done
	slices.SortStableFunc(x.blocks, func(a, b block) int { return a.first.Compare(b.first) })
	return x, nil
}

// list returns each file once, however often it is named.
func (x *Index) list(paths []string) (files []string, err error) {
	var named []string
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			named = append(named, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if filepath.Ext(e.Name()) == ".jsonl" {
				named = append(named, filepath.Join(path, e.Name()))
			}
		}
	}
	if named == nil { // one replica's directory may well be empty
		return nil, fmt.Errorf("%s holds no .jsonl file; give the filter's --capture-dir, once a policy with capture has served calls", strings.Join(paths, " or "))
	}
	seen := map[int64][]os.FileInfo{} // by the time of their last change
	for _, file := range named {
		info, err := os.Stat(file)
		if err != nil {
			return nil, err
		}
		if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file, and a capture is read twice; save it to a file first", file)
		}
		if at := info.ModTime().UnixNano(); !slices.ContainsFunc(seen[at], func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			seen[at], files, x.Bytes = append(seen[at], info), append(files, file), x.Bytes+info.Size()
		}
	}
	return files, nil
}

func (x *Index) scan(ctx context.Context, path *string, progress func(bytes int)) error {
	file, err := os.Open(*path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer, calls := make([]byte, blockBytes), false
	for b := (block{file: path, line: 1}); ctx.Err() == nil; b.offset += int64(b.size) {
		var text string
		if text, buffer, err = readLines(file, b.offset, buffer); err != nil {
			return fmt.Errorf("%s:%d: %w", *path, b.line, err)
		}
		if text == "" && !calls && b.line > 2 { // one line may still be being written
			return fmt.Errorf("%s holds no captured call; give files as the filter writes them, uncompressed and in UTF-8", *path)
		} else if text == "" {
			return nil
		}
		lines := 0
		b.size = len(text)
		b.first, lines = x.note(text)
		x.blocks, calls = append(x.blocks, b), calls || !b.first.IsZero()
		b.line += lines
		progress(b.size)
	}
	return ctx.Err()
}

// readLines returns the whole lines at an offset that fit in a block, or else one line, or "" at the end.
func readLines(file *os.File, offset int64, buffer []byte) (text string, _ []byte, err error) {
	for size := blockBytes; size <= maxLine; size *= 2 {
		buffer = slices.Grow(buffer[:0], size)[:size]
		n, err := file.ReadAt(buffer, offset)
		if errors.Is(err, io.EOF) {
			return rawjson.String(buffer[:n]), buffer, nil
		}
		if end := bytes.LastIndexByte(buffer[:n], '\n'); end >= 0 || err != nil {
			return rawjson.String(buffer[:end+1]), buffer, err
		}
	}
	return "", buffer, fmt.Errorf("the line is longer than the %d MiB that a captured call may be", maxLine>>20)
}

// note takes in a block, and returns when its earliest call began.
func (x *Index) note(text string) (first time.Time, lines int) {
	var l Line
	for raw := range strings.Lines(text) {
		if lines++; !l.parse(trim(raw), true) {
			continue
		}
		if first.IsZero() || l.Time.Before(first) {
			first = l.Time
		}
		if !x.Policies[l.Policy] {
			x.Policies[strings.Clone(l.Policy)] = true
		}
	}
	return first, lines
}

func trim(line string) string { return strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")) }
