// Package recent remembers what an operator may soon ask about: who was refused, and which tools' results were too
// large. It holds this process's own, in memory that does not grow with the number of callers or tools.
package recent

import (
	"container/list"
	"slices"
	"strings"
	"sync"
	"time"

	"mcplimit/internal/rawjson"
	"mcplimit/policy"
	"mcplimit/policy/identity"
	"mcplimit/policy/refusal"
)

const (
	maxRows = 2000
	// A caller has a few rows, and an address a share of them, so that neither pushes others out.
	maxRowsOfCaller  = 8
	maxRowsOfAddress = maxRows / 4

	maxReason = 1000 // bytes
	maxValues = 4096 // bytes, of all a caller's identities

	// Keep is how long a refusal is remembered.
	Keep = 24 * time.Hour
)

// Refusal stands for all the times that one rule has refused one caller's calls of one tool or method.
type Refusal struct {
	Policy, Rule, Method, Tool string
	Shadow                     bool
	// CallerKey is the same in all of a caller's refusals.
	CallerKey identity.Digest

	First, Last time.Time
	Count       int

	// The rest are from the last of them.

	Kind, Reason string
	// Wait is the one that the caller was told, or 0.
	Wait time.Duration
	// Caller has its secrets as digests.
	Caller []identity.Shown
	// Values are what the store knows the caller by. They include secrets, so they must never be shown or logged.
	// They are nil if they were too long to keep.
	Values map[string][]string
}

type row struct {
	Refusal
	who     identity.Digest
	address string
	// described is when Caller and Values were read. Repeats do not read them every time.
	described time.Time
	place     *list.Element
}

// Refusals holds the latest refusals. The zero value is ready, and it is safe for concurrent use.
type Refusals struct {
	mu        sync.Mutex
	byAge     list.List // of *row, the latest first
	byCaller  map[identity.Digest][]*row
	atAddress map[string]int
	// droppedAt is the time of the latest refusal that was dropped for lack of room.
	droppedAt time.Time
}

// Add notes a refusal. It keeps nothing that refers to the request.
func (rs *Refusals) Add(now time.Time, q *policy.Request, f *refusal.Facts) {
	key, _ := q.CallerKey()
	who, method, tool := q.Who(), rawjson.Clip(q.Request.Method), rawjson.Clip(f.Tool)

	rs.mu.Lock()
	defer rs.mu.Unlock()
	var r *row
	for _, own := range rs.byCaller[key] {
		sameCall := own.who == who && own.Method == method && own.Tool == tool
		if sameCall && own.Policy == q.Policy.Name && own.Rule == f.Rule && own.Shadow == f.Shadow {
			r = own
		}
	}
	if r == nil {
		r = &row{who: who, address: strings.Clone(strings.Join(q.Peek(identity.Address), ""))}
		r.Refusal = Refusal{
			Policy: q.Policy.Name, Rule: f.Rule, Method: strings.Clone(method), Tool: strings.Clone(tool),
			Shadow: f.Shadow, CallerKey: key, First: now,
		}
		rs.insert(r)
	}
	rs.byAge.MoveToFront(r.place)
	r.Count++
	r.Last, r.Kind, r.Reason, r.Wait = now, f.Kind, clip(f.Message), f.Wait
	if now.Sub(r.described) >= time.Second {
		r.described, r.Caller, r.Values = now, q.Show(), valuesOf(q)
	}
}

func clip(reason string) string {
	if len(reason) <= maxReason {
		return reason
	}
	return strings.ToValidUTF8(reason[:maxReason], "") + "…"
}

// valuesOf returns the identities that the request gives a value to, without the tool and the method.
func valuesOf(q *policy.Request) map[string][]string {
	table, size := q.Table(), 0
	all := map[string][]string{}
	for _, ref := range table.OfCallers() {
		if !q.Told(ref) {
			continue
		}
		for _, value := range q.Peek(ref) {
			size += len(value) + 16
			if size > maxValues {
				return nil
			}
			all[table.Name(ref)] = append(all[table.Name(ref)], strings.Clone(value))
		}
	}
	return all
}

// insert adds a row, at the cost of the caller's own oldest, else of their address's, else of the oldest of all.
func (rs *Refusals) insert(r *row) {
	if rs.byCaller == nil {
		rs.byCaller, rs.atAddress = map[identity.Digest][]*row{}, map[string]int{}
	}
	own := rs.byCaller[r.CallerKey]
	if len(own) >= maxRowsOfCaller {
		rs.remove(slices.MinFunc(own, func(a, b *row) int { return a.Last.Compare(b.Last) }))
	} else if rs.byAge.Len() >= maxRows {
		oldest := rs.byAge.Back()
		for rs.atAddress[r.address] >= maxRowsOfAddress && rowAt(oldest).address != r.address {
			oldest = oldest.Prev()
		}
		rs.droppedAt = rowAt(oldest).Last
		rs.remove(rowAt(oldest))
	}
	r.place = rs.byAge.PushFront(r)
	rs.byCaller[r.CallerKey] = append(rs.byCaller[r.CallerKey], r)
	rs.atAddress[r.address]++
}

func (rs *Refusals) remove(r *row) {
	rs.byAge.Remove(r.place)
	rs.byCaller[r.CallerKey] = slices.DeleteFunc(rs.byCaller[r.CallerKey], func(own *row) bool { return own == r })
	if len(rs.byCaller[r.CallerKey]) == 0 {
		delete(rs.byCaller, r.CallerKey)
	}
	rs.atAddress[r.address]--
	if rs.atAddress[r.address] == 0 {
		delete(rs.atAddress, r.address)
	}
}

func rowAt(e *list.Element) *row {
	r, _ := e.Value.(*row)
	return r
}

// Expire forgets the refusals that are older than Keep.
func (rs *Refusals) Expire(now time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for rs.byAge.Len() > 0 && now.Sub(rowAt(rs.byAge.Back()).Last) > Keep {
		rs.remove(rowAt(rs.byAge.Back()))
	}
	if now.Sub(rs.droppedAt) > Keep {
		rs.droppedAt = time.Time{}
	}
}

// Latest returns the refusals, the latest first. Their slices and maps are shared: do not modify them.
// Some from before incompleteBefore were dropped for lack of room, unless that time is zero.
func (rs *Refusals) Latest() (latest []Refusal, incompleteBefore time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	latest = make([]Refusal, 0, rs.byAge.Len())
	for e := rs.byAge.Front(); e != nil; e = e.Next() {
		latest = append(latest, rowAt(e).Refusal)
	}
	return latest, rs.droppedAt
}
