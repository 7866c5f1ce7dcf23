package policy

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"syscall"
)

// writers knows which files have been written to and not yet closed. Half of a policy is often a valid policy, so the
// text cannot tell that, but inotify can, whoever owns the file.
//
// Each file is watched twice. The watch on its directory sees a file that is created between two polls. The watch on
// the file itself sees writes that come by another name, as they do through a bind mount.
type writers struct {
	inotify int
	open    map[watched]bool
	buffer  []byte
}

// watched is a watch on a file, or a watch on a directory and a name in it.
type watched struct {
	watch int
	name  string
}

// writerEvents begin and end a write. Whoever still writes to a file that has been replaced is of no interest.
const writerEvents = syscall.IN_MODIFY | syscall.IN_CLOSE_WRITE |
	syscall.IN_DELETE | syscall.IN_MOVED_FROM | syscall.IN_MOVED_TO | syscall.IN_EXCL_UNLINK

func watchWriters() (*writers, error) {
	inotify, err := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	return &writers{inotify: inotify, open: map[watched]bool{}, buffer: make([]byte, 16<<10)}, nil
}

// busy reports whether a writer has changed the file at path and still has it open. It knows of the writes since it
// was first asked about that path, or about its directory.
func (w *writers) busy(path string) bool {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	// Adding a watch again returns the same one. A path that cannot be watched gives -1, which no write has.
	own, _ := syscall.InotifyAddWatch(w.inotify, path, writerEvents)
	directory, _ := syscall.InotifyAddWatch(w.inotify, filepath.Dir(path), writerEvents)
	w.readEvents()
	return w.open[watched{own, ""}] || w.open[watched{directory, filepath.Base(path)}]
}

func (w *writers) readEvents() {
	for {
		n, err := syscall.Read(w.inotify, w.buffer)
		if err != nil { // there are no more
			return
		}
		for events := w.buffer[:n]; len(events) > 0; {
			var event syscall.InotifyEvent
			header, _ := binary.Decode(events, binary.NativeEndian, &event) // the kernel gives whole events
			end := header + int(event.Len)
			name := bytes.TrimRight(events[header:end], "\x00")
			w.note(watched{int(event.Wd), string(name)}, event.Mask)
			events = events[end:]
		}
	}
}

func (w *writers) note(file watched, event uint32) {
	switch {
	case event&syscall.IN_Q_OVERFLOW != 0:
		clear(w.open) // a close may have been missed, and its file would never be loaded again
	case event&syscall.IN_MODIFY != 0:
		w.open[file] = true
	default:
		delete(w.open, file)
	}
}

func (w *writers) close() { _ = syscall.Close(w.inotify) } // nothing was written to it
