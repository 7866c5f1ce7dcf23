package valkey

import (
	"crypto/sha1" //nolint:gosec // how the server names a script
	"embed"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strings"
	"sync"
	"time"
)

//go:embed lua/[0-9]-*.lua
var files embed.FS

// script runs any number of ops, one after the other, as one atomic step.
type script struct{ text, sha string }

// parts is a set of the files that not every script needs. The server makes each function
// of a script anew for every call, so with all files a lone op would cost a fifth more.
type parts uint16

const (
	recordsPart parts = 1 << iota
	settlePart
	adjustPart
	upkeepPart
	periodsPart
	bucketsPart
	breakersPart
	notesPart
	probePart
	usagePart
)

// neededBy returns the parts that need a file. It is 0 for a file that every script has.
func neededBy(file string) parts {
	return map[string]parts{
		"2-whole.lua":    periodsPart | bucketsPart,
		"3-breakers.lua": breakersPart,
		"3-buckets.lua":  bucketsPart,
		"3-periods.lua":  periodsPart,
		"4-records.lua":  recordsPart,
		"5-changes.lua":  settlePart | adjustPart | upkeepPart,
		"6-adjust.lua":   adjustPart,
		"6-settle.lua":   settlePart,
		"6-upkeep.lua":   upkeepPart,
		"7-notes.lua":    notesPart,
		"8-probe.lua":    probePart,
		"8-usage.lua":    usagePart,
	}[file]
}

// scripts holds the script for each set of parts that has been needed.
var scripts sync.Map

// scriptWith returns the script that has some parts.
func scriptWith(wanted parts) script {
	if known, ok := scripts.Load(wanted); ok {
		return known.(script)
	}
	// With this line, a server that cannot write refuses the script before it starts.
	joined := []string{"#!lua"}
	entries, _ := files.ReadDir("lua") // embedded, so there is no error
	for _, entry := range entries {
		if users := neededBy(entry.Name()); users == 0 || users&wanted != 0 {
			file, _ := files.ReadFile("lua/" + entry.Name())
			joined = append(joined, string(file))
		}
	}
	text := strings.Join(joined, "\n")
	sum := sha1.Sum([]byte(text)) //nolint:gosec // as above
	made := script{text, hex.EncodeToString(sum[:])}
	scripts.Store(wanted, made)
	return made
}

// verb is what an op does, and its index in the script's verbs.
type verb byte

const (
	probe verb = iota + 1
	admit
	settle
	renew
	reset
	setQueue
	enter
	leave
	remember
	_
	adjust
)

// The verbs of lua/8-usage.lua.
const (
	carryUsage verb = iota + 20
	onlyMark
	onlyUndo
)

// op is one request to the script. Its keys share a hash tag.
type op struct {
	verb verb
	keys []string
	args writer
	// claims is set if the op has a call's claims.
	claims bool
	// parts are those that its counters need.
	parts parts
	// mark, unless it is 0, is a number by which the script knows whether the op has
	// taken effect before. The last key then holds this replica's marks.
	mark uint64
	// usage, if not nil, is stored when the op takes effect.
	usage *rider
	// confirm asks the primary's replicas to confirm what the op writes.
	confirm bool
	// onReply, if not nil, is called with a successful result before the op's caller goes on.
	// The calls for one primary are in the order in which the ops ran.
	onReply func(result)
}

func (o *op) needs() (needed parts) {
	switch o.verb {
	case admit, carryUsage, onlyMark:
	case probe:
		needed = probePart
	case settle, onlyUndo:
		needed = settlePart
	case adjust:
		needed = adjustPart
	case renew, reset, setQueue:
		needed = upkeepPart
	case enter, leave, remember:
		needed = notesPart
	}
	if o.claims {
		needed |= recordsPart
	}
	if o.usage != nil {
		needed |= usagePart
	}
	return needed | o.parts
}

// writer appends values as Lua's struct library reads them: little-endian, and numbers as doubles.
type writer []byte

func (w writer) number(n int64) writer { return w.float(float64(n)) }

func (w writer) float(f float64) writer {
	return binary.LittleEndian.AppendUint64(w, math.Float64bits(f))
}

func (w writer) duration(d time.Duration) writer { return w.number(d.Microseconds()) }

func (w writer) size(n int) writer {
	return binary.LittleEndian.AppendUint32(w, uint32(n)) //nolint:gosec // far below 4 GiB
}

func (w writer) text(s string) writer { return append(w.size(len(s)), s...) }

func (w writer) flag(set bool) writer {
	if set {
		return append(w, 1)
	}
	return append(w, 0)
}

// reader takes values from the script's reply. Past its end they are zero.
type reader string

func (r *reader) take(n int) string {
	n = min(n, len(*r))
	taken := string((*r)[:n])
	*r = (*r)[n:]
	return taken
}

func (r *reader) unsigned(size int) uint64 {
	var bytes [8]byte
	copy(bytes[:], r.take(size))
	return binary.LittleEndian.Uint64(bytes[:])
}

func (r *reader) flag() bool { return r.unsigned(1) == 1 }

func (r *reader) number() int64 { return int64(math.Float64frombits(r.unsigned(8))) }

func (r *reader) duration() time.Duration { return time.Duration(r.number()) * time.Microsecond }

func (r *reader) text() string { return r.take(int(r.unsigned(4))) } //nolint:gosec // four bytes
