// Package notebook keeps the notes of calls in files, for a process that has no shared store to keep them in.
// It lets the next process apply a call's own budget and deadline to a result that comes after a restart.
//
// Notes are appended by one goroutine, so nobody waits for the disk. They are written at once and never synced:
// a kill loses only what was still queued, and a power cut perhaps more. A lost note only means that the
// policy's largest budget applies.
//
// The file is calls.log. When it is full it becomes calls.log.old, in place of the one before. Its first line
// has the format. In format 1 each further line has a key in hexadecimal, the Unix second in which the note
// expires, and the note, with a space between them. A later line replaces an earlier one with the same key.
//
// The package has no lock.
package notebook
