package policy

import (
	"encoding/json"
	"slices"
	"time"

	"mcplimit/internal/catalog"
	"mcplimit/internal/mcp"
)

// This file keeps what is learnt of tools from the lists that pass, and lets replicas share it.

const (
	// reshareAfter is when a listing that has not changed is given to the other replicas again.
	reshareAfter = yieldFor / 3
	// recallAfter is how long a replica goes by its own listing before it looks for a later one.
	recallAfter = time.Second
)

// ListWatcher hears what EditList finds in a list.
type ListWatcher interface {
	// Warn names a tool about which the operator should know something.
	Warn(problem, tool string)
	// Share passes on a lesson about a tool, which another replica can give to Learn.
	Share(tool, lesson string)
}

// storedLesson is a listing as a shared store keeps it, which is part of that store's format.
type storedLesson struct {
	Version int       `json:"v"`
	At      int64     `json:"t"` // Unix milliseconds
	Hints   mcp.Hints `json:"h"`
	Gone    bool      `json:"gone,omitempty"`
}

const lessonVersion = 1

func lessonOf(now time.Time, hints mcp.Hints, gone bool) string {
	text, _ := json.Marshal(storedLesson{lessonVersion, now.UnixMilli(), hints, gone}) // It has only numbers.
	return string(text)
}

func (q *Request) toolKey(tool string) catalog.ToolKey {
	return catalog.ToolKey{Endpoint: q.Endpoint, Name: tool}
}

// dependsOnListing reports whether the limits on a tool's calls depend on what its server lists.
func (p *Policy) dependsOnListing(tool string) bool {
	return p.readsHints || slices.ContainsFunc(p.OwnTools, func(own OwnTool) bool { return own.Name == tool })
}

// saw notes a tool of the server's list.
func (q *Request) saw(now time.Time, tool string, hints mcp.Hints, watcher ListWatcher) {
	listing, listed := q.Policy.tools.Get(q.toolKey(tool))
	isNews := !listed || listing.Hints != hints || now.Sub(listing.Shared) > reshareAfter
	if isNews && watcher != nil && q.Policy.dependsOnListing(tool) {
		watcher.Share(tool, lessonOf(now, hints, false))
		listing.Shared = now
	}
	listing.Hints, listing.At, listing.Checked = hints, now, now
	q.Policy.tools.Set(q.toolKey(tool), listing)
}

// forget notes that the server no longer lists a tool.
func (q *Request) forget(now time.Time, tool string, watcher ListWatcher) {
	q.Policy.tools.Forget(q.toolKey(tool))
	watcher.Share(tool, lessonOf(now, 0, true))
}

// Doubts returns the tools of which the request needs to know what other replicas have learnt.
func (q *Request) Doubts(now time.Time) (tools []string) {
	add := func(tool string) {
		listing, listed := q.Policy.tools.Get(q.toolKey(tool))
		if !listed || now.Sub(listing.Checked) > recallAfter {
			tools = append(tools, tool)
		}
	}
	switch {
	case q.Request.Method == mcp.ToolsCall && q.Policy.dependsOnListing(q.Request.Name):
		add(q.Request.Name)
	case q.Request.Method == mcp.ToolsList:
		for _, own := range q.Policy.OwnTools {
			add(own.Name)
		}
	}
	return tools
}

// Learn takes the latest lesson that any replica has shared about a tool, or "" if there is none.
func (q *Request) Learn(now time.Time, tool, lesson string) {
	listing, listed := q.Policy.tools.Get(q.toolKey(tool))
	var s storedLesson
	isValid := json.Unmarshal([]byte(lesson), &s) == nil && s.Version == lessonVersion
	at := time.UnixMilli(s.At)
	if isValid && at.After(listing.At) {
		listing, listed = catalog.Listing{Hints: s.Hints, At: at, Shared: at}, !s.Gone
	}
	if !listed {
		q.Policy.tools.Forget(q.toolKey(tool))
		return
	}
	listing.Checked = now
	q.Policy.tools.Set(q.toolKey(tool), listing)
}
