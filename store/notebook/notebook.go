package notebook

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"mcplimit/internal/rescue"
	"mcplimit/store"
)

const (
	firstLine = "mcplimit calls 1\n"
	// maxFile is the size at which a new file is begun.
	maxFile = 16 << 20
	// queued is how many notes wait for the disk before further ones are lost.
	queued = 16 << 10
)

// Notebook implements store.Notebook.
type Notebook struct {
	path   string
	failed func(error)
	lines  chan string
	stop   chan struct{}
	done   chan struct{}

	// Only the writing goroutine uses these. file is nil until there is a note to write.
	file   *os.File
	writer *bufio.Writer
	size   int64
}

// New returns the notebook in a directory. failed is told of errors in writing.
func New(dir string, failed func(error)) *Notebook {
	return &Notebook{
		path: filepath.Join(dir, "calls.log"), failed: failed,
		lines: make(chan string, queued), stop: make(chan struct{}), done: make(chan struct{}),
	}
}

// Open gives restore each note that has not expired, the oldest first, and begins to write.
func (n *Notebook) Open(now time.Time, restore func(key store.Digest, note string)) error {
	for _, path := range []string{n.path + ".old", n.path} {
		if err := read(path, now, restore); err != nil {
			return err
		}
	}
	go n.run()
	return nil
}

func read(path string, now time.Time, restore func(store.Digest, string)) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	text, known := strings.CutPrefix(string(data), firstLine)
	if !known && strings.HasPrefix(text, "mcplimit calls ") && strings.Contains(text, "\n") {
		return fmt.Errorf("%s has a format that this release does not know; run a later release, or delete the file", path)
	}
	// A line that a crash has cut short, or filled with zeros, is passed over.
	for line := range strings.Lines(text) {
		line, whole := strings.CutSuffix(line, "\n")
		name, rest, _ := strings.Cut(line, " ")
		expiry, note, _ := strings.Cut(rest, " ")
		key, _ := hex.DecodeString(name)
		second, _ := strconv.ParseInt(expiry, 10, 64)
		if whole && len(key) == len(store.Digest{}) && second > now.Unix() {
			restore(store.Digest(key), strings.Clone(note))
		}
	}
	return nil
}

// Remember implements store.Notebook. The note must have no line break.
func (n *Notebook) Remember(key store.Digest, note string, keep time.Duration) {
	expiry := strconv.FormatInt(time.Now().Add(keep).Unix(), 10)
	select {
	case n.lines <- hex.EncodeToString(key[:]) + " " + expiry + " " + note + "\n":
	default:
	}
}

func (n *Notebook) run() {
	defer close(n.done)
	defer rescue.Recover()
	for stopping := false; !stopping || len(n.lines) > 0; {
		select {
		case line := <-n.lines:
			if err := n.write(line); err != nil {
				n.failed(errors.Join(err, n.closeFile()))
			}
		case <-n.stop:
			stopping = true
		}
	}
	if err := n.closeFile(); err != nil {
		n.failed(err)
	}
}

func (n *Notebook) write(line string) error {
	if n.size >= maxFile {
		if err := errors.Join(n.closeFile(), os.Rename(n.path, n.path+".old")); err != nil {
			return err
		}
	}
	if n.file == nil {
		if err := n.openFile(); err != nil {
			return err
		}
	}
	n.size += int64(len(line))
	if _, err := n.writer.WriteString(line); err != nil || len(n.lines) > 0 {
		return err
	}
	return n.writer.Flush()
}

func (n *Notebook) openFile() error {
	file, err := os.OpenFile(n.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	n.file, n.writer = file, bufio.NewWriter(file)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	n.size = info.Size()
	start := "\n" // It ends a line that was cut short.
	if n.size == 0 {
		start = firstLine
	}
	_, err = n.writer.WriteString(start)
	return err
}

func (n *Notebook) closeFile() error {
	if n.file == nil {
		return nil
	}
	err := errors.Join(n.writer.Flush(), n.file.Close())
	n.file, n.size = nil, 0
	return err
}

// Close writes the notes that are queued. Later ones are lost.
func (n *Notebook) Close() {
	close(n.stop)
	<-n.done
}
