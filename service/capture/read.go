package capture

import (
	"container/heap"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"mcplimit/internal/rawjson"
)

// Damage counts the lines that are not captured calls, and names one.
type Damage struct {
	Lines int    `json:"lines"`
	First string `json:"first"`
}

// Read calls each with one policy's calls, in the order in which they began.
// It holds only the blocks that have a call that is running at the time, and the next few.
func (x *Index) Read(ctx context.Context, policy string, each func(*Line), progress func(done, all int64)) (damage Damage, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	loaded := make(chan []*Line, 2)
	go x.loadAll(ctx, stop, policy, &damage, loaded)
	var open runs
	var done int64
	for next := 0; next < len(x.blocks) || len(open) > 0; {
		if next < len(x.blocks) && (len(open) == 0 || !x.blocks[next].first.After(open[0].lines[0].Time)) {
			b := &x.blocks[next]
			lines, ok := <-loaded
			if !ok {
				return damage, context.Cause(ctx)
			}
			if next++; len(lines) > 0 {
				heap.Push(&open, &run{b, lines})
			}
			done += int64(b.size)
			progress(done, x.Bytes)
			continue
		}
		r := open[0]
		each(r.lines[0])
		if r.lines = r.lines[1:]; len(r.lines) == 0 {
			heap.Pop(&open)
		} else {
			heap.Fix(&open, 0)
		}
	}
	return damage, nil
}

// loadAll reads the blocks ahead of their use, and closes loaded at the end or once ctx has ended.
func (x *Index) loadAll(ctx context.Context, fail context.CancelCauseFunc, policy string, damage *Damage, loaded chan<- []*Line) {
	defer close(loaded)
	for i := 0; i < len(x.blocks) && ctx.Err() == nil; i++ {
		if lines, err := x.blocks[i].load(policy, damage); err != nil {
			fail(err)
		} else {
			loaded <- lines
		}
	}
}

// load returns a block's calls under a policy, by time.
func (b *block) load(policy string, damage *Damage) ([]*Line, error) {
	file, err := os.Open(*b.file)
	if err != nil {
		return nil, fmt.Errorf("%w; a running filter deletes captures when they expire, so replay a copy", err)
	}
	defer file.Close()
	buffer := make([]byte, b.size)
	if _, err := file.ReadAt(buffer, b.offset); err != nil {
		return nil, fmt.Errorf("%s changed while it was read: %w", *b.file, err)
	}
	text := rawjson.String(buffer)
	room := make([]Line, min(strings.Count(text, "\n")+1, len(text)/len(timeFormat)+1))
	lines, number := make([]*Line, 0, len(room)), b.line-1
	for raw := range strings.Lines(text) {
		l := &room[len(lines)]
		if number, raw = number+1, trim(raw); raw == "" {
			continue
		}
		if !l.parse(raw, false) {
			if damage.Lines++; damage.Lines == 1 {
				damage.First = fmt.Sprintf("%s:%d", *b.file, number)
			}
		} else if l.Policy == policy {
			if lines = append(lines, l); len(lines) == len(room) {
				break // the last line had no line break
			}
		}
	}
	slices.SortStableFunc(lines, func(a, b *Line) int { return a.Time.Compare(b.Time) })
	return lines, nil
}

// run is what is left of a block.
type run struct {
	*block
	lines []*Line
}

// runs implements heap.Interface. Calls of one instant keep the order of their file.
type runs []*run

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h runs) Less(i, j int) bool {
	if order := h[i].lines[0].Time.Compare(h[j].lines[0].Time); order != 0 {
		return order < 0
	}
	return *h[i].file < *h[j].file || h[i].file == h[j].file && h[i].offset < h[j].offset
}

func (h *runs) Push(x any) {
	if r, ok := x.(*run); ok {
		*h = append(*h, r)
	}
}

func (h *runs) Pop() any {
	r := (*h)[len(*h)-1]
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return r
}
